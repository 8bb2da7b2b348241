// Counting what operator new hands out. A program that links dtpack_test_allocations has it
// replaced.
#pragma once

#include <cstdint>

namespace dtpack::test {

/// By this thread since it began, whether freed or not.
[[nodiscard]] std::int64_t allocated_bytes();

template <class Work>
std::int64_t bytes_allocated_by(const Work& work) {
  const std::int64_t before = allocated_bytes();
  work();
  return allocated_bytes() - before;
}

}  // namespace dtpack::test
