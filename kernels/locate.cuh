// From packed positions to places in memory. A thread locates several at once, so that it reads
// each axis once and its table loads are in flight together.
#pragma once

#include "kernels/basics.cuh"

namespace dtpack::kernels {

/// Finds the segments that hold `positions`, which are in a leaf's packed bytes.
template <class Index, std::uint32_t count>
DTPACK_DEVICE void find_segments(const Segments& segments, const Registers<Index, count>& positions,
                                 Registers<std::uint32_t, count>& found) {
  Registers<std::uint32_t, count> high;
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    const Address slot = segments.directory + 4 * Address{positions[k] >> segments.directory_shift};
    found[k] = load<std::uint32_t>(slot);
    high[k] = load<std::uint32_t>(slot + 4);
  }
  for (bool searching = true; searching;) {
    searching = false;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      const std::uint32_t middle = (found[k] + high[k] + 1) / 2;
      const bool is_past = static_cast<Index>(entry(segments.starts, middle)) > positions[k];
      found[k] = is_past ? found[k] : middle;
      high[k] = is_past ? middle - 1 : high[k];
      searching = searching || found[k] < high[k];
    }
  }
}

/// Adds to each offset that of one repetition of the nest's leaf. The numbers are used up.
template <class Nest, class Index, std::uint32_t count>
DTPACK_DEVICE void add_leaf_offsets(const Nest& nest, Registers<Index, count>& leaves,
                                    Registers<std::int64_t, count>& offsets) {
  DTPACK_NO_UNROLL
  for (std::uint32_t d = nest.rank; d-- > 0;) {
    const Axis<Index> axis = nest.axes[d];
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k)
      offsets[k] += offset_along(axis, d > 0 ? divide(leaves[k], axis.count) : leaves[k]);
  }
}

/// The packed bytes that one block of threads moves in one go.
template <class Index>
struct Tile {
  Index begin;
  std::uint32_t bytes;
};

/// Where in its tile the calling thread's `k`th word starts. Neighbouring threads take
/// neighbouring words, so that a warp's accesses coalesce.
template <std::uint32_t word_bytes>
DTPACK_DEVICE std::uint32_t word_start(std::uint32_t k) {
  return (k * block_threads + thread_index()) * word_bytes;
}

/// Locates the calling thread's words in a nest of blocks. One past the tile's end gets the offset
/// of its first byte.
template <std::uint32_t word_bytes, class Nest, class Index, std::uint32_t count>
DTPACK_DEVICE void locate_words(const Nest& nest, Tile<Index> tile,
                                Registers<std::int64_t, count>& offsets) {
  Registers<Index, count> leaves;
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    const std::uint32_t start = word_start<word_bytes>(k);
    leaves[k] = tile.begin + (start < tile.bytes ? start : 0);
    offsets[k] = static_cast<std::int64_t>(divide(leaves[k], nest.leaf.bytes));
  }
  add_leaf_offsets(nest, leaves, offsets);
}

}  // namespace dtpack::kernels
