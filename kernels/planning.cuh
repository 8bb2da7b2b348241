// What one thread of the general kernel works out for its block: a tile, and then each step of it.
#pragma once

#include "kernels/workspace.cuh"

namespace dtpack::kernels {

DTPACK_DEVICE Patch turned_tile(const Tiling& tiling, std::uint64_t tile) {
  const std::uint32_t width = turned_tile_bytes >> tiling.rows_shift;
  const std::uint64_t column = divide(tile, tiling.tiles_per_band) * width;
  const std::uint64_t row = divide(tile, tiling.bands) << tiling.rows_shift;
  return {(tile * tiling.rows + row) * tiling.row_bytes + column,
          static_cast<std::uint32_t>(smaller<std::uint64_t>(tiling.row_bytes - column, width)),
          static_cast<std::uint32_t>(
              smaller(tiling.rows - row, std::uint64_t{1} << tiling.rows_shift))};
}

DTPACK_DEVICE void open_tile(const PiecesHeader& job, Reader words, std::uint64_t tile,
                             bool is_typed) {
  const Reader table =
      job.stored_table != 0 ? Reader{pointer_to<std::uint64_t>(job.stored_table)} : words;
  const Reader pieces = table.after<std::uint64_t>(job.pieces_word);
  const std::uint32_t index = last_at_most(job.piece_count, tile, [&](std::uint32_t i) {
    return pieces.after<PieceRecord>(i).at<std::uint64_t>();
  });
  Workspace& shared = workspace();
  Cursor& cursor = shared.cursor;
  const auto piece = pieces.at<PieceRecord>(index);
  cursor.piece = piece;
  cursor.side = table.after<std::uint64_t>(piece.side_word);
  cursor.base = job.pointers_word != 0 ? words.at<Address>(job.pointers_word + index) : 0;
  cursor.window_begin = larger(job.begin, piece.bytes_before) - piece.bytes_before;
  cursor.window_end =
      smaller(job.end, pieces.at<PieceRecord>(index + 1).bytes_before) - piece.bytes_before;
  tile -= piece.first_tile;
  if (piece.is_turned) {
    cursor.tiling = cursor.side.take<Tiling>();
    cursor.rest = turned_tile(cursor.tiling, tile);
  } else {
    cursor.rest = Patch{tile * piece_tile_bytes, piece_tile_bytes, 1};
  }

  const std::uint32_t own = job.pieces_are_source ? source : destination;
  DTPACK_NO_UNROLL
  for (std::uint32_t side = 0; side < 2; ++side) {
    const bool differs = side != own && job.operation.converts;
    shared.types[side] = differs ? job.operation.other_type : piece.type;
    shared.sizes[side] = is_typed ? size_of(shared.types[side]) : ElementSize{1, 0};
  }
}

/// Takes the next rows that lie whole in the window, or else the next row cut to it.
DTPACK_DEVICE void next_patch(Cursor& cursor) {
  const Patch rest = cursor.rest;
  const std::uint64_t row_bytes = cursor.piece.is_turned ? cursor.tiling.row_bytes : 0;
  const std::uint64_t begin = larger(rest.begin, cursor.window_begin);
  const std::uint64_t end = larger(smaller(rest.begin + rest.bytes, cursor.window_end), begin);
  std::uint32_t rows = begin == rest.begin ? rest.rows : 1;
  while (rows > 1 && rest.begin + (rows - 1) * row_bytes + rest.bytes > cursor.window_end) --rows;
  cursor.patch = {begin, static_cast<std::uint32_t>(end - begin), rows};
  cursor.rest = {rest.begin + rows * row_bytes, rest.bytes,
                 begin >= cursor.window_end ? 0 : rest.rows - rows};
}

/// Counts the blocks of a row of `elements`, and returns how many elements fit in `room` blocks.
DTPACK_DEVICE std::uint32_t count_blocks(const Side& side, ElementSize size, std::uint32_t elements,
                                         std::uint32_t room, Stretch& stretch) {
  const Segments& segments = side.leaf().segments;
  Registers<std::uint64_t, 2> leaves{side.position(),
                                     side.position() + (elements * size.bytes - 1)};
  const Registers<std::uint64_t, 2> in_leaf{divide(leaves[0], side.leaf().bytes),
                                            divide(leaves[1], side.leaf().bytes)};
  Registers<std::uint32_t, 2> found{};
  if (side.has_segments()) find_segments(segments, in_leaf, found);
  stretch.first_leaf = leaves[0];
  stretch.first_segment = found[0];
  const std::uint32_t blocks =
      static_cast<std::uint32_t>(leaves[1] - leaves[0]) * segments.count.value + found[1] -
      found[0] + 1;
  stretch.blocks = smaller(blocks, room);
  if (blocks <= room) return elements;

  std::uint32_t more_leaves = found[0] + room;
  const std::uint32_t segment = divide(more_leaves, segments.count);
  const std::uint64_t reach = more_leaves * side.leaf().bytes.value - in_leaf[0] +
                              (side.has_segments() ? entry(segments.starts, segment) : 0);
  // A round number leaves the next step as well aligned as this one.
  constexpr std::uint32_t round = 128;
  elements = size.count_in(static_cast<std::uint32_t>(reach));
  return elements < round ? elements : elements - elements % round;
}

/// A step is shorter than this, so a longer block may pass for one of this length.
inline constexpr std::uint32_t long_block_shift = 14;

DTPACK_DEVICE void prepare_division(const Side& side, Stretch& stretch) {
  const Divisor<std::uint64_t> leaf = side.leaf().bytes;
  const std::uint64_t lead = side.position() - stretch.first_leaf * leaf.value;
  constexpr std::uint32_t longest = 1U << long_block_shift;
  if (leaf.shift > long_block_shift) {
    stretch.block_bytes = {longest, 1, long_block_shift};
    stretch.lead =
        longest - static_cast<std::uint32_t>(smaller<std::uint64_t>(leaf.value - lead, longest));
  } else {
    stretch.block_bytes = {static_cast<std::uint32_t>(leaf.value),
                           static_cast<std::uint32_t>((leaf.multiplier - 1) >> 32) + 1, leaf.shift};
    stretch.lead = static_cast<std::uint32_t>(lead);
  }
}

/// Settles how a side moves, once the step's size is known.
DTPACK_DEVICE void choose_way(const PiecesHeader& job, const Side& side, std::uint32_t rows,
                              Stretch& stretch) {
  const bool lists_rows = stretch.row_bytes != 0;
  stretch.span = (rows - 1) * stretch.pitch + stretch.bytes;
  stretch.word_shift = trailing_zeros(side.alignment_bits() | stretch.bytes | vector_bytes |
                                      static_cast<std::uint32_t>(stretch.row_bytes));
  stretch.is_uniform = !side.has_segments() && !lists_rows;
  if (stretch.is_uniform) prepare_division(side, stretch);
  const std::uint32_t words = (stretch.bytes >> stretch.word_shift) * rows;
  const bool takes_vectors = stretch.word_shift == shift_of<Vector> ||
                             words >= job.realign_min_block_words * stretch.blocks;
  stretch.way = rows > 1 && !lists_rows ? Way::columns : takes_vectors ? Way::vectors : Way::words;
}

/// Where the other side is when the pieces are at the patch's start.
DTPACK_DEVICE std::uint64_t other_position(const PiecesHeader& job, const Cursor& cursor,
                                           ElementSize own, ElementSize other) {
  if (!job.operation.converts) return cursor.piece.bytes_before + cursor.patch.begin;
  return (cursor.piece.elements_before + (cursor.patch.begin >> trailing_zeros(own.bytes))) *
         other.bytes;
}

/// Plans a step from the patch's start, and returns how many of the piece's bytes it takes of a
/// row.
DTPACK_DEVICE std::uint32_t plan_patch(const PiecesHeader& job, Reader words) {
  Workspace& shared = workspace();
  const Cursor& cursor = shared.cursor;
  const std::uint32_t own = job.pieces_are_source ? source : destination;
  const ElementSize size = shared.sizes[own];
  const ElementSize other_size = shared.sizes[1 - own];
  const std::uint32_t rows = cursor.patch.rows;
  const ElementSize wider{larger(size.bytes, other_size.bytes), 0};
  const ElementSize narrower{smaller(size.bytes, other_size.bytes), 0};
  const std::uint32_t most =
      wider.count_in(rows > 1 ? turned_tile_bytes >> cursor.tiling.rows_shift : piece_tile_bytes);
  std::uint32_t elements = smaller(size.count_in(cursor.patch.bytes), most);

  // The other side is listed first. It is mostly dense, and so leaves all the room to the piece.
  std::uint32_t entries = 0;
  DTPACK_NO_UNROLL
  for (std::uint32_t turn = 0; turn < 2; ++turn) {
    const bool is_own = turn == 1;
    const std::uint32_t index = is_own ? own : 1 - own;
    Side& side = shared.sides[index];
    Stretch& stretch = shared.stretches[index];
    const std::uint64_t reach =
        side.read(is_own ? cursor.side : words, is_own ? cursor.base : 0,
                  is_own ? cursor.patch.begin : other_position(job, cursor, size, other_size));
    const ElementSize element = shared.sizes[index];
    if (reach < elements * element.bytes)
      elements = element.count_in(static_cast<std::uint32_t>(reach));
    elements = count_blocks(side, element, elements,
                            is_own ? list_capacity + 1 - entries : list_capacity / 2, stretch);
    stretch.row_bytes = 0;
    if (rows > 1 && !is_own) {
      stretch.blocks = rows;
      stretch.row_bytes = (cursor.tiling.row_bytes >> trailing_zeros(size.bytes)) * element.bytes;
    }
    stretch.first_entry = entries;
    entries += stretch.blocks + 1;
  }
  DTPACK_NO_UNROLL
  for (std::uint32_t index = 0; index < 2; ++index) {
    Stretch& stretch = shared.stretches[index];
    stretch.bytes = elements * shared.sizes[index].bytes;
    // The padding spreads a column over the banks, and keeps both sides' rows aligned.
    stretch.pitch = (most + narrower.count_in(vector_bytes)) * shared.sizes[index].bytes;
    choose_way(job, shared.sides[index], rows, stretch);
    shared.starts[stretch.first_entry + stretch.blocks] = static_cast<std::uint16_t>(stretch.span);
  }
  return elements * size.bytes;
}

DTPACK_DEVICE void start_cursor(const PiecesHeader& job) {
  Cursor& cursor = workspace().cursor;
  cursor.next_tile = job.first_tile + block_index();
  cursor.patch.bytes = cursor.rest.rows = 0;
}

DTPACK_DEVICE void plan_step(const PiecesHeader& job, Reader words, bool is_typed) {
  Workspace& shared = workspace();
  Cursor& cursor = shared.cursor;
  if (cursor.is_tile_done()) {
    open_tile(job, words, cursor.next_tile, is_typed);
    cursor.next_tile += grid_blocks();
  }
  while (cursor.patch.bytes == 0 && cursor.rest.rows > 0) next_patch(cursor);
  shared.rows = cursor.patch.bytes > 0 ? cursor.patch.rows : 0;
  if (shared.rows > 0) {
    const std::uint32_t bytes = plan_patch(job, words);
    cursor.patch.begin += bytes;
    cursor.patch.bytes -= bytes;
  }
  shared.is_last_step = cursor.is_tile_done() && cursor.next_tile >= job.end_tile;
}

}  // namespace dtpack::kernels
