#pragma once

#include <cstddef>
#include <cstdint>

#include "host/kernels.hpp"

namespace dtpack::host {

/// A small layout that is one strided line, with its kernels chosen ahead of all its moves.
class SmallLine {
 public:
  /// It is empty if `nest` is anything else.
  explicit SmallLine(const detail::Nest& nest) {
    if (nest.axes.size() > 1 || !nest.leaf.is_block() || nest.bytes > small_line_bytes) return;
    const detail::Axis axis = nest.axes.empty() ? detail::Axis{1, 0, nullptr} : nest.axes[0];
    if (axis.table != nullptr || is_far(axis.stride_bytes, axis.count, nest.leaf.bytes)) return;
    count_ = axis.count;
    stride_ = axis.stride_bytes;
    bytes_ = nest.leaf.bytes;
    pack_ = near_kernel(count_, bytes_, stride_, bytes_, false, default_tuning);
    unpack_ = near_kernel(count_, stride_, bytes_, bytes_, false, default_tuning);
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// `memory` is where the first packed byte lies.
  template <Direction direction>
  void move(std::byte* memory, std::byte* packed) const {
    if constexpr (direction == Direction::pack) {
      pack_(packed, memory, count_, bytes_, stride_, bytes_);
    } else {
      unpack_(memory, packed, count_, stride_, bytes_, bytes_);
    }
  }

 private:
  std::int64_t count_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t bytes_ = 0;
  StridedKernel pack_ = nullptr;
  StridedKernel unpack_ = nullptr;
};

}  // namespace dtpack::host
