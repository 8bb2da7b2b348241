// The host's inner loops. Each is compiled for every SIMD target; these calls pick the CPU's best.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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

/// Evenly spaced lines of evenly spaced blocks.
struct Plane {
  struct Loop {
    std::int64_t count;
    std::int64_t to_stride;
    std::int64_t from_stride;
  };

  Loop lines;
  Loop blocks;
  std::int64_t bytes;
  Lead lead;  ///< What lies so far from each block is fetched, unless it is zero.
};

using PlaneKernel = void (*)(std::byte* to, const std::byte* from, const Plane& plane);

[[nodiscard]] PlaneKernel plane_kernel(std::int64_t bytes, bool streaming);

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
                              std::int64_t bytes, bool fetches);

[[nodiscard]] GatherKernel gather_kernel(Direction direction, const detail::Table& table,
                                         std::int64_t bytes, bool streaming);

/// Whether the first `count` entries of a table lie in [0, bound).
[[nodiscard]] bool all_under(const detail::Table& table, std::int64_t count, std::int64_t bound);

/// Some bytes of an element, at their offsets from it on both sides.
struct Piece {
  std::int64_t to;
  std::int64_t from;
  std::int64_t bytes;
};

/// Copies each of the `elements` piece by piece, and fetches what lies `lead` on unless it is zero.
void copy_pieces(std::byte* to, const std::byte* from, Plane::Loop elements,
                 std::span<const Piece> pieces, Lead lead);

/// The bytes that `mask` marks among the 64 at `offset`.
struct MaskedVector {
  std::int64_t offset;
  std::uint64_t mask;
};

inline constexpr std::int64_t max_masked_vectors = 32;

/// Moves `count` elements that consist of `vectors`, and fetches the memory `lead` bytes on.
using CompressKernel = void (*)(std::byte* memory, std::byte* packed, std::int64_t count,
                                std::int64_t stride, std::span<const MaskedVector> vectors,
                                std::int64_t lead);

/// Null if the CPU cannot compress and expand bytes.
[[nodiscard]] CompressKernel compress_kernel(Direction direction);

/// Moves the segments [first, end). `packed` is where segment `first` goes.
using SegmentsKernel = void (*)(std::byte* memory, std::byte* packed,
                                const detail::Segments& segments, std::int64_t first,
                                std::int64_t end);

[[nodiscard]] SegmentsKernel segments_kernel(Direction direction, const detail::Segments& segments,
                                             bool streaming, bool fetches);

/// Evenly spaced matrices of blocks, each dense along its rows in the source and along its columns
/// in the destination.
struct Matrices {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t from_row_stride;
  std::int64_t to_column_stride;
  std::int64_t count = 1;
  std::int64_t from_matrix_stride = 0;
  std::int64_t to_matrix_stride = 0;
};

using TransposeKernel = void (*)(std::byte* to, const std::byte* from, const Matrices& matrices);

/// Where a transpose's data probably is.
enum class Residence : std::uint8_t {
  cache,   ///< Fetching ahead only costs.
  far,     ///< Partly in memory, so the kernel fetches ahead.
  memory,  ///< Stores may also bypass the cache, so hwy::FlushStream must follow.
};

/// A kernel that transposes squares in registers; null if there is none for these matrices.
[[nodiscard]] TransposeKernel transpose_kernel(std::int64_t bytes, const Matrices& matrices,
                                               Residence residence);

/// A kernel between a few planes and the pixels that interleave them; null for other matrices.
[[nodiscard]] TransposeKernel channels_kernel(std::int64_t bytes, const Matrices& matrices);

}  // namespace dtpack::host
