#pragma once

#include <dtpack/dtpack.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(int holds, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: the check failed; the last error is \"%s\"\n", file, line,
          dtpack_last_error());
  abort();
}

#define CHECK(...) check((__VA_ARGS__), __FILE__, __LINE__)
#define OK(...) CHECK((__VA_ARGS__) == DTPACK_SUCCESS)
