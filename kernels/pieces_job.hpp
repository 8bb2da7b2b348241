// The job of the general kernel. It moves between a list of layouts, the pieces, and one other
// side: a packed buffer or another layout. Records vary in length, so that many fit in the
// arguments.
#pragma once

#include <cstdint>

#include "arithmetic/operation.hpp"
#include "kernels/jobs.hpp"

namespace dtpack::kernels {

/// A multiple of every element's size, pairs too, so that no tile splits one.
inline constexpr std::uint32_t piece_tile_bytes = 12288;
/// A tile of a transpose is smaller, to leave room for padding its rows.
inline constexpr std::uint32_t turned_tile_bytes = 8192;

/// One layout. Its axes follow it, then Segments or RunList if it has them, then IndexList.
struct SideRecord {
  Address start;  ///< Of packed byte 0; in a batch, from the piece's pointer.
  Divisor<std::uint64_t> leaf_bytes;
  std::uint32_t alignment_bits;
  std::uint8_t rank;
  bool has_segments;
  bool has_runs;
  bool has_indices;
};

/// The length of a dense side's block, which no position reaches.
inline constexpr Divisor<std::uint64_t> endless{std::uint64_t{1} << 63, 1, 63};

struct StoredRun {
  Leaf<std::uint64_t> leaf;
  Address axes;
  std::uint32_t rank;
  std::uint32_t alignment_bits;
  std::int64_t offset;
  std::uint64_t packed_offset;
  std::uint64_t bytes;
};

struct RunList {
  Address runs;  ///< StoredRun entries.
  std::uint64_t count;
};

/// Makes one axis go through indices that are read when the kernel runs. That axis's table holds
/// them, and its stride is that of the dimension which they select from.
struct IndexList {
  std::uint64_t axis;
  std::uint64_t bound;  ///< Valid indices are under this.
  Table count;          ///< Of one entry, if there is a count.
  Address status;
};

/// Cuts a transposed piece into tiles of several rows. A row is the packed bytes of one turn of the
/// loop that is fastest in memory, and a band is the tiles that share their rows.
struct Tiling {
  Divisor<std::uint64_t> tiles_per_band;
  Divisor<std::uint64_t> bands;  ///< In one pass of that loop.
  std::uint64_t rows;            ///< Likewise.
  std::uint64_t row_bytes;
  std::int64_t row_stride;   ///< In memory.
  std::uint32_t rows_shift;  ///< A band has 1 << rows_shift rows.
};

/// The list of these ends with one more, which holds the totals.
struct PieceRecord {
  std::uint64_t first_tile;
  std::uint64_t bytes_before;
  std::uint64_t elements_before;
  std::uint32_t side_word;  ///< Where its SideRecord is, in the table, after its Tiling if any.
  Basic type;
  bool is_turned;  ///< Whether it has a Tiling.
};

struct PiecesHeader {
  arithmetic::Operation operation;
  bool pieces_are_source;
  /// From this mean length on, misaligned blocks are shifted into whole vectors.
  std::uint16_t realign_min_block_words;
  std::uint32_t piece_count;
  /// Where in the job's words the pieces' pointers are; 0 if there are none.
  std::uint32_t pointers_word;
  std::uint32_t pieces_word;  ///< Where in the table the PieceRecords are.
  Address stored_table;       ///< If 0, the job's words are the table.
  std::uint64_t begin;        ///< The window, in bytes of the pieces.
  std::uint64_t end;
  std::uint64_t first_tile;
  std::uint64_t end_tile;
};

/// The words start with the other side's record.
template <std::uint32_t bytes>
struct PiecesJob {
  static constexpr std::uint32_t capacity = (bytes - sizeof(PiecesHeader)) / sizeof(std::uint64_t);

  PiecesHeader header;
  std::uint64_t words[capacity];  // NOLINT(*-c-arrays): std::array is not for device code
};

/// A launch costs more with larger arguments, so there is a small size beside the most CUDA takes.
using SmallPiecesJob = PiecesJob<2048>;
using LargePiecesJob = PiecesJob<32760>;

}  // namespace dtpack::kernels
