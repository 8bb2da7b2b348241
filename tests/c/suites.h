#pragma once

void test_types(void);
void test_inspection(void);
void test_moves(void);
void test_boundary(void);
