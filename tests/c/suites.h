#pragma once

#include <dtpack/dtpack.h>

void test_types(void);
void test_inspection(void);
void test_moves(void);
/// With a stream, the memory must be pinned.
void test_mistakes(void* (*allocate)(size_t), void (*release)(void*), dtpack_stream stream);
void test_boundary(void);
/// Both ranks of `world` call these.
void test_patterns(const dtpack_comm* world);
void test_dispatch(const dtpack_comm* world);
void test_collectives(const dtpack_comm* world);
