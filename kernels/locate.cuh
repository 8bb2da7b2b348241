// From packed positions to places in memory. A thread locates several at once, so that it reads
// each axis once and its table loads are in flight together.
#pragma once

#include "kernels/basics.cuh"

namespace dtpack::kernels {

template <class Index>
struct Place {
  std::int64_t offset;  ///< From the nest's first byte.
  Index before;         ///< Bytes of the same block before this one.
  Index left;           ///< Bytes of the block from this one on.
};

template <class Index, std::uint32_t max_rank>
DTPACK_DEVICE Axis<Index> axis_of(const InlineNest<Index, max_rank>& nest, std::uint32_t d) {
  return nest.axes[d];
}

DTPACK_DEVICE Axis<std::uint64_t> axis_of(const StoredNest& nest, std::uint32_t d) {
  return load<Axis<std::uint64_t>>(nest.axes + d * sizeof(Axis<std::uint64_t>));
}

/// Turns places in a leaf's packed bytes into places in its segments.
template <class Index, std::uint32_t count>
DTPACK_DEVICE void find_segments(const Segments& segments, Registers<Place<Index>, count>& places) {
  Registers<std::uint32_t, count> low;
  Registers<std::uint32_t, count> high;
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    const Address slot =
        segments.directory + 4 * Address{places[k].before >> segments.directory_shift};
    low[k] = load<std::uint32_t>(slot);
    high[k] = load<std::uint32_t>(slot + 4);
  }
  for (bool searching = true; searching;) {
    searching = false;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      const std::uint32_t middle = (low[k] + high[k] + 1) / 2;
      const bool is_past = static_cast<Index>(entry(segments.starts, middle)) > places[k].before;
      low[k] = is_past ? low[k] : middle;
      high[k] = is_past ? middle - 1 : high[k];
      searching = searching || low[k] < high[k];
    }
  }
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    Place<Index>& place = places[k];
    place.left = static_cast<Index>(entry(segments.starts, low[k] + 1)) - place.before;
    place.before -= static_cast<Index>(entry(segments.starts, low[k]));
    place.offset = entry(segments.offsets, low[k]) + static_cast<std::int64_t>(place.before);
  }
}

/// Every position must lie inside the nest. They are used up.
template <class Nest, class Index, std::uint32_t count>
DTPACK_DEVICE void locate(const Nest& nest, Registers<Index, count>& positions,
                          Registers<Place<Index>, count>& places) {
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    const Index in_leaf = divide(positions[k], nest.leaf.bytes);
    places[k] = {static_cast<std::int64_t>(in_leaf), in_leaf, nest.leaf.bytes.value - in_leaf};
  }
  if (nest.leaf.segments.directory != 0) find_segments(nest.leaf.segments, places);
  DTPACK_NO_UNROLL
  for (std::uint32_t d = nest.rank; d-- > 0;) {
    const Axis<Index> axis = axis_of(nest, d);
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      places[k].offset +=
          offset_along(axis, d > 0 ? divide(positions[k], axis.count) : positions[k]);
    }
  }
}

template <class Nest, class Index>
DTPACK_DEVICE Place<Index> locate(const Nest& nest, Index position) {
  Registers<Index, 1> positions{position};
  Registers<Place<Index>, 1> places;
  locate(nest, positions, places);
  return places[0];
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

/// Locates the calling thread's words. One past the tile's end gets the place of its first byte.
template <std::uint32_t word_bytes, class Nest, class Index, std::uint32_t count>
DTPACK_DEVICE void locate_words(const Nest& nest, Tile<Index> tile,
                                Registers<Place<Index>, count>& places) {
  Registers<Index, count> positions;
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < count; ++k) {
    const std::uint32_t start = word_start<word_bytes>(k);
    positions[k] = tile.begin + (start < tile.bytes ? start : 0);
  }
  locate(nest, positions, places);
}

}  // namespace dtpack::kernels
