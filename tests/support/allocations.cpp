#include "support/allocations.hpp"

#include <cstdlib>
#include <new>

namespace {
thread_local std::int64_t total_bytes = 0;
}  // namespace

std::int64_t dtpack::test::allocated_bytes() { return total_bytes; }

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  total_bytes += static_cast<std::int64_t>(bytes);
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  std::free(block);
}
