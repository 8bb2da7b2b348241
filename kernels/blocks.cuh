// The list of one side's blocks in a step. A block is located once, and so the tables are read once
// and in order, however many words it has.
#pragma once

#include "kernels/workspace.cuh"

namespace dtpack::kernels {

/// Lists some of a side's blocks, and says whether any of those is left out.
/// A bad index gives zeros if `bad_reads_zeros`, and is left out if not.
DTPACK_DEVICE bool list_blocks(std::uint32_t index, bool bad_reads_zeros) {
  constexpr std::uint32_t per_thread = 3;
  Workspace& shared = workspace();
  const Side& side = shared.sides[index];
  const Stretch& stretch = shared.stretches[index];
  const Segments& segments = side.leaf().segments;
  bool has_gaps = false;
  for (std::uint32_t first = 0; first + thread_index() < stretch.blocks;
       first += per_thread * block_threads) {
    Registers<std::uint64_t, per_thread> leaves;
    Registers<std::int64_t, per_thread> starts;   // From the step's start, which may cut the first.
    Registers<std::int64_t, per_thread> offsets;  // From the leaf's start.
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t block = smaller(first + word_start<1>(k), stretch.blocks - 1);
      if (stretch.row_bytes != 0) {
        leaves[k] = side.position() + block * stretch.row_bytes;
        offsets[k] = static_cast<std::int64_t>(divide(leaves[k], side.leaf().bytes));
        starts[k] = std::int64_t{block} * stretch.pitch;
        continue;
      }
      std::uint32_t more_leaves = stretch.first_segment + block;
      const std::uint32_t segment = divide(more_leaves, segments.count);
      leaves[k] = stretch.first_leaf + more_leaves;
      offsets[k] = side.has_segments() ? entry(segments.offsets, segment) : 0;
      starts[k] = static_cast<std::int64_t>(leaves[k] * side.leaf().bytes.value - side.position()) +
                  (side.has_segments() ? entry(segments.starts, segment) : 0);
    }
    Registers<Slot, per_thread> slots;
    side.locate(leaves, slots);
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      if (first + word_start<1>(k) >= stretch.blocks) break;
      const std::uint32_t at = stretch.first_entry + first + word_start<1>(k);
      const Presence presence = slots[k].presence;
      const bool is_gap = presence > (bad_reads_zeros ? Presence::bad_index : Presence::present);
      has_gaps = has_gaps || is_gap;
      shared.origins[at] = presence == Presence::present ? slots[k].address + offsets[k] - starts[k]
                           : is_gap                      ? origin_of_nothing
                                                         : origin_of_zeros;
      shared.starts[at] = static_cast<std::uint16_t>(
          smaller<std::int64_t>(larger<std::int64_t>(starts[k], 0), stretch.span));
    }
  }
  return has_gaps;
}

/// Looks up a finished list. It holds in registers what that takes.
class Blocks {
 public:
  DTPACK_DEVICE explicit Blocks(std::uint32_t index)
      : stretch(workspace().stretches[index]),
        rows(workspace().rows),
        rows_shift(workspace().cursor.tiling.rows_shift),
        row_stride(workspace().cursor.tiling.row_stride),
        index_(index) {}

  /// In the buffer.
  [[nodiscard]] DTPACK_DEVICE std::uint32_t start(std::uint32_t block) const {
    return workspace().starts[stretch.first_entry + block];
  }
  /// A row ends before its padding.
  [[nodiscard]] DTPACK_DEVICE std::uint32_t end(std::uint32_t block) const {
    return smaller(start(block + 1), start(block) + stretch.bytes);
  }
  [[nodiscard]] DTPACK_DEVICE Address origin(std::uint32_t block) const {
    return workspace().origins[stretch.first_entry + block];
  }

  /// The block that holds byte `at` of the span.
  [[nodiscard]] DTPACK_DEVICE std::uint32_t find(std::uint32_t at) const {
    if (stretch.is_uniform) {
      at += stretch.lead;
      divide(at, stretch.block_bytes);
      return at;
    }
    const std::uint16_t* const bounds = workspace().directories[index_] + at / granule_bytes;
    return search(bounds[0], bounds[1] - bounds[0] + 1, at);
  }

  /// `find` needs this, and then a barrier, unless the blocks are uniform.
  DTPACK_DEVICE void make_directory() const {
    const std::uint32_t at = word_start<granule_bytes>(0);
    if (stretch.is_uniform || at >= stretch.span + granule_bytes) return;
    workspace().directories[index_][thread_index()] =
        static_cast<std::uint16_t>(search(0, stretch.blocks, smaller(at, stretch.span - 1)));
  }

  Stretch stretch;
  // For columns.
  std::uint32_t rows;
  std::uint32_t rows_shift;
  std::int64_t row_stride;

 private:
  [[nodiscard]] DTPACK_DEVICE std::uint32_t search(std::uint32_t first, std::uint32_t count,
                                                   std::uint32_t at) const {
    return first + last_at_most(count, at, [&](std::uint32_t i) { return start(first + i); });
  }

  std::uint32_t index_;
};

}  // namespace dtpack::kernels
