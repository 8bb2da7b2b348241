#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>

#include "device/memory_block.hpp"

namespace dtpack::device {

/// Device memory that kernels only read. Its destructor retires it rather than freeing it, so it
/// may go at any time, on any thread, whatever work is still queued.
class TableMemory {
 public:
  TableMemory() = default;
  /// On the current device.
  explicit TableMemory(std::size_t bytes);
  TableMemory(const TableMemory&) = delete;
  TableMemory& operator=(const TableMemory&) = delete;
  ~TableMemory();

  [[nodiscard]] std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(block_.front().data());
  }
  [[nodiscard]] int device() const { return block_.front().device(); }

  /// Copies `contents` in and waits for that, but for none of the caller's streams.
  void fill(std::span<const std::byte> contents) const;

 private:
  std::list<MemoryBlock> block_;  ///< A list of one, so that retiring it needs no allocation.
};

}  // namespace dtpack::device
