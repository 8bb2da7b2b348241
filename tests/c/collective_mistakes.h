#pragma once

#include <dtpack/dtpack.h>
#include <stdbool.h>
#include <stddef.h>

struct test_memory {
  void* (*allocate)(size_t size);
  void (*release)(void* block);
  void (*copy)(const void* from, void* to, size_t size);  ///< It waits for the copy.
  bool is_on_gpu;
};

/// Makes random calls on views of one array, on the two ranks of MPI_COMM_WORLD, of which one often
/// makes a mistake. Each must give the right result on both, or an error on both with nothing
/// written. DTPACK_TEST_SEED is the first seed, and DTPACK_TEST_MISTAKES replaces `calls`.
void check_collective_mistakes(const dtpack_comm* comm, const struct test_memory* memory,
                               int calls);
