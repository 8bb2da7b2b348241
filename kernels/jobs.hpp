// What the host tells the kernels: a plan, with divisions turned into multiplications.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace dtpack::kernels {

/// An integer, since a kernel computes with addresses that lie outside any buffer.
using Address = std::uintptr_t;

inline constexpr std::uint32_t block_threads = 256;
inline constexpr std::uint32_t vector_bytes = 16;
/// The nest kernel takes a leaf of segments that has at most `block_threads` words of up to this
/// size.
inline constexpr std::uint32_t max_field_word_bytes = 8;

/// Divides by multiplying (Granlund and Montgomery). Dividends must have their top bit clear.
template <class Index>
struct Divisor {
  Index value;
  Index multiplier;
  std::uint32_t shift;
};

template <class Index>
Divisor<Index> make_divisor(std::int64_t value) {
  __extension__ using Wide = std::conditional_t < sizeof(Index) == 4, std::uint64_t,
                      unsigned __int128 > ;
  const auto divisor = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<std::uint32_t>(std::bit_width(divisor - 1));
  const Wide excess = (Wide{1} << shift) - divisor;
  return {static_cast<Index>(divisor),
          static_cast<Index>((excess << (8 * sizeof(Index))) / divisor + 1), shift};
}

/// Offsets in device memory; there are none if `entries` is 0.
struct Table {
  Address entries;
  bool is_wide;
};

template <class Index>
struct Axis {
  Divisor<Index> count;
  std::int64_t stride;
  Table table;
};

struct Segments {
  Table offsets;
  Table starts;
  /// Entry k, of 32 bits, is the segment that holds packed byte k << directory_shift. Two
  /// neighbours bound a search to a segment or two, however many there are.
  Address directory;
  std::uint32_t directory_shift;
  Divisor<std::uint32_t> count;
};

/// One block, unless it has segments.
template <class Index>
struct Leaf {
  Divisor<Index> bytes;
  Segments segments;
};

/// A nest that travels as a kernel argument.
template <class IndexType, std::uint32_t max_rank>
struct InlineNest {
  using Index = IndexType;
  static constexpr std::uint32_t capacity = max_rank;

  Leaf<Index> leaf;
  std::uint32_t rank;
  Axis<Index> axes[max_rank];  // NOLINT(*-c-arrays): std::array is not for device code
};

/// Keeps the arguments small and the arithmetic 32-bit, for packed sizes under 2 GiB.
using SmallNest = InlineNest<std::uint32_t, 4>;
using LargeNest = InlineNest<std::uint64_t, 64>;

/// The two buffers and the window.
struct Ends {
  Address memory;  ///< Where packed byte 0 lies in the layout.
  Address packed;  ///< Where packed byte 0 would lie in the packed buffer.
  std::uint64_t begin;
  std::uint64_t end;
};

template <class Nest>
struct NestJob {
  Ends ends;
  Nest nest;
};

inline constexpr std::uint32_t transpose_tile_bytes = 16384;
inline constexpr std::uint32_t transpose_max_rank = 12;

/// One side of a transpose's tiles: along the axis that is fast in memory, or the innermost.
struct TileSide {
  std::uint64_t count;  ///< Elements on the whole axis.
  std::int64_t memory_stride;
  std::int64_t packed_stride;
  std::uint32_t axis;          ///< Which of the job's axes counts this side's tiles.
  std::uint32_t length_shift;  ///< A tile has 1 << length_shift elements on this side.
  std::uint32_t shared_pitch;  ///< In elements.
  bool takes_vectors;          ///< Whether lines along this side are dense and aligned.
};

struct TileAxis {
  Axis<std::uint64_t> axis;
  std::uint64_t packed_stride;
};

struct TransposeJob {
  Ends ends;
  TileSide fast;
  TileSide inner;
  std::uint64_t first_tile;
  std::uint64_t end_tile;
  std::uint32_t rank;
  TileAxis axes[transpose_max_rank];  // NOLINT(*-c-arrays): std::array is not for device code
};

}  // namespace dtpack::kernels
