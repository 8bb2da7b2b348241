// The general kernel's shared memory. A tile is moved in steps: one thread plans a step, all list
// the blocks that it takes on each side, and then the data passes through a buffer in packed order.
#pragma once

#include "kernels/side.cuh"
#include "kernels/units.cuh"

namespace dtpack::kernels {

/// Indices of what there is for each side.
inline constexpr std::uint32_t source = 0;
inline constexpr std::uint32_t destination = 1;

/// Room in the two sides' lists together. A tile of 8-byte blocks fits beside a dense side.
inline constexpr std::uint32_t list_capacity = 1600;
/// A directory narrows the search of a list to the blocks in so many bytes.
inline constexpr std::uint32_t granule_bytes = 64;
inline constexpr std::uint32_t buffer_bytes = piece_tile_bytes + vector_bytes;

/// How a side's threads share out its bytes.
enum class Way : std::uint8_t {
  words,    ///< Word after word, in packed order.
  vectors,  ///< The aligned vectors inside each block, and then the bytes at its two ends.
  columns,  ///< Word after word down the columns of a transpose, which is their order in memory.
};

/// One side of a step.
struct Stretch {
  std::uint32_t bytes;  ///< Of each row.
  std::uint32_t span;   ///< In the buffer, from the first row's start to the last one's end.
  std::uint32_t pitch;  ///< From one row to the next, in the buffer.
  std::uint32_t first_entry;
  std::uint32_t blocks;
  std::uint32_t word_shift;
  Way way;
  /// Whether a division finds a byte's block, after `lead` is added. If not, the directory does.
  bool is_uniform;
  std::uint32_t lead;
  Divisor<std::uint32_t> block_bytes;
  // The first block.
  std::uint32_t first_segment;
  std::uint64_t first_leaf;
  /// Where each row is one block: the packed bytes from one to the next. Otherwise 0.
  std::uint64_t row_bytes;
};

/// Rows of a piece's packed bytes. There is one, unless the piece is a transpose.
struct Patch {
  std::uint64_t begin;
  std::uint32_t bytes;
  std::uint32_t rows;
};

/// What is left of a block's tiles.
struct Cursor {
  std::uint64_t next_tile;
  PieceRecord piece;
  Reader side;
  Address base;
  Tiling tiling;
  std::uint64_t window_begin;  ///< In the piece's bytes.
  std::uint64_t window_end;
  Patch rest;   ///< The rows that have not been cut to the window yet.
  Patch patch;  ///< The rest of those that have.

  [[nodiscard]] DTPACK_DEVICE bool is_tile_done() const {
    return patch.bytes == 0 && rest.rows == 0;
  }
};

struct Workspace {
  Cursor cursor;
  Registers<Basic, 2> types;
  Registers<ElementSize, 2> sizes;

  std::uint32_t rows;  ///< Of the step, which is empty without any.
  bool is_last_step;
  Registers<Side, 2> sides;
  Registers<Stretch, 2> stretches;

  /// For each block, what to add to a place in the buffer to get its address.
  Registers<Address, list_capacity + 2> origins;
  /// Where each starts in the buffer. A side's list ends with its span.
  Registers<std::uint16_t, list_capacity + 2> starts;
  /// Entry k is the block that holds byte k * granule_bytes of the buffer.
  Registers<Registers<std::uint16_t, piece_tile_bytes / granule_bytes + 2>, 2> directories;

  /// The destination's is there only for an op or a conversion.
  alignas(vector_bytes) Registers<Registers<std::uint8_t, buffer_bytes>, 2> buffers;
};

static_assert(sizeof(Workspace) <= 48 << 10, "a kernel gets no more shared memory unasked");

DTPACK_DEVICE Workspace& workspace() { return *dyn_shared<Workspace>(); }

/// Origins that no real block has, for those whose index is bad or past the count.
inline constexpr Address origin_of_nothing = Address{0} - vector_bytes;
inline constexpr Address origin_of_zeros = origin_of_nothing - vector_bytes;

template <class T>
DTPACK_DEVICE T& cell(std::uint8_t* buffer, std::uint32_t at) {
  return *reinterpret_cast<T*>(buffer + at);
}

}  // namespace dtpack::kernels
