// The host's inner loops. Each is compiled for every SIMD target; these calls pick the CPU's best.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/prefetch.hpp"
#include "plan/transfer.hpp"

namespace dtpack::host {

using detail::Direction;

/// Copies `count` blocks of `bytes` between two evenly spaced lines.
using StridedKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count,
                               std::int64_t to_stride, std::int64_t from_stride,
                               std::int64_t bytes);

/// A kernel for blocks of `bytes`, at any strides.
[[nodiscard]] StridedKernel strided_kernel(std::int64_t bytes, bool streaming);

/// The same, fetching what lies `lead` on from each block.
using FetchingKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count,
                                std::int64_t to_stride, std::int64_t from_stride,
                                std::int64_t bytes, Lead lead);

[[nodiscard]] FetchingKernel fetching_kernel(std::int64_t bytes, bool streaming);

/// A kernel that moves many small blocks with each vector; null if these strides have none.
[[nodiscard]] StridedKernel shuffle_kernel(std::int64_t bytes, std::int64_t to_stride,
                                           std::int64_t from_stride);

/// The best of those for a line that needs no fetching ahead.
inline StridedKernel near_kernel(std::int64_t count, std::int64_t to_stride,
                                 std::int64_t from_stride, std::int64_t bytes, bool streaming,
                                 const Tuning& tuning) {
  const StridedKernel shuffle =
      count >= tuning.shuffle_min_count ? shuffle_kernel(bytes, to_stride, from_stride) : nullptr;
  return shuffle != nullptr ? shuffle : strided_kernel(bytes, streaming);
}

/// Moves `count` blocks of `bytes`, which lie at `table`'s offsets from entry `first` on.
using GatherKernel = void (*)(std::byte* memory, std::byte* packed, const detail::Table& table,
                              std::int64_t first, std::int64_t count, std::int64_t packed_stride,
                              std::int64_t bytes);

[[nodiscard]] GatherKernel gather_kernel(Direction direction, const detail::Table& table,
                                         std::int64_t bytes, bool streaming);

/// Moves the segments [first, end). `packed` is where segment `first` goes.
using SegmentsKernel = void (*)(std::byte* memory, std::byte* packed,
                                const detail::Segments& segments, std::int64_t first,
                                std::int64_t end);

[[nodiscard]] SegmentsKernel segments_kernel(Direction direction, const detail::Segments& segments,
                                             bool streaming);

/// A matrix of blocks that is dense along its rows in the source and its columns in the
/// destination.
struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t from_row_stride;
  std::int64_t to_column_stride;
};

/// `next` leads to the matrix that follows, or is zero.
using TransposeKernel = void (*)(std::byte* to, const std::byte* from, const Matrix& matrix,
                                 Lead next);

/// A kernel that transposes in registers; null if there is none for this matrix.
[[nodiscard]] TransposeKernel transpose_kernel(std::int64_t bytes, const Matrix& matrix,
                                               bool is_cached);

}  // namespace dtpack::host
