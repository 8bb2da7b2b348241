#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "dtpack/memory.hpp"

namespace dtpack::test {

using Bytes = std::vector<std::byte>;

[[nodiscard]] Bytes random_bytes(std::int64_t size, std::uint64_t seed);

/// Where a buffer lies in its allocation. Host memory has an inaccessible page at either end.
struct Placement {
  bool at_end = true;       ///< Against the end of the allocation, or else against its start.
  std::int64_t margin = 0;  ///< Bytes between the buffer and that edge, to vary its alignment.
};

/// Test data in any kind of memory, with guard bytes around it.
class Buffer {
 public:
  Buffer(std::span<const std::byte> contents, Memory memory, Placement placement = {});

  [[nodiscard]] std::byte* data() const { return allocation_.get() + offset_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// The base pointer of a layout whose lowest byte, at `true_lb`, is this buffer's first.
  [[nodiscard]] std::byte* base(std::int64_t true_lb) const;
  /// Waits for the device, and fails the test if a guard byte has changed.
  [[nodiscard]] Bytes read() const;

 private:
  std::unique_ptr<std::byte, std::function<void(std::byte*)>> allocation_;
  std::int64_t capacity_ = 0;
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
  Memory memory_;
};

}  // namespace dtpack::test
