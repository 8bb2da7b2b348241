// An operator new that counts its blocks, and fails on demand.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "emulator/faults.hpp"
#include "injector.hpp"

namespace dtpack::test {
namespace {

struct alignas(std::max_align_t) BlockHeader {
  bool is_counted;
};

std::atomic<std::int64_t> heap_blocks = 0;

void* take_block(std::size_t bytes) noexcept {
  // The standard library does without some blocks, as in shrink_to_fit.
  if (injector.fails(Fault::heap, "operator new", Duty::may_ignore)) return nullptr;
  auto* const header = static_cast<BlockHeader*>(std::malloc(sizeof(BlockHeader) + bytes));
  if (header == nullptr) return nullptr;
  header->is_counted = counts_heap_blocks && !emulator::Backstage::is_on();
  if (header->is_counted) ++heap_blocks;
  return header + 1;
}

void give_block_back(void* block) noexcept {
  if (block == nullptr) return;
  BlockHeader* const header = static_cast<BlockHeader*>(block) - 1;
  if (header->is_counted) --heap_blocks;
  std::free(header);
}

}  // namespace

std::int64_t live_heap_blocks() { return heap_blocks; }

}  // namespace dtpack::test

// The array forms come in pairs of their own, whether the library's or a sanitizer's.

void* operator new(std::size_t bytes) {
  void* const block = dtpack::test::take_block(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return dtpack::test::take_block(bytes);
}
void operator delete(void* block) noexcept { dtpack::test::give_block_back(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
