// Transposes, square by square: straight into the destination, or staged through a tile.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/transpose.cpp"
#include <hwy/foreach_target.h>

#include "host/kernels.hpp"
#include "host/staged_transpose-inl.hpp"
#include "host/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

/// The fewest rows and columns that go straight to the destination.
template <class Square>
constexpr std::int64_t least_count = has_byte_masks ? 1 : Square::side;

/// Transposes one square's width of `columns`, or with masks fewer.
template <class Square>
HWY_INLINE void transpose_band(std::byte* to, const std::byte* from, std::int64_t to_stride,
                               std::int64_t from_stride, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t side = Square::side;
  const auto move_on = [&](std::int64_t step) HWY_ATTR {
    advance(to, step * Square::width);
    advance(from, step * from_stride);
    rows -= step;
    make_opaque(to, from);
  };
  while (rows >= side && columns == side) {
    Square::transpose(to, from, to_stride, from_stride);
    // Without masks, the last square overlaps the one before it.
    move_on(has_byte_masks || rows == side ? side : std::min(side, rows - side));
  }
  if constexpr (has_byte_masks) {
    for (; rows > 0; move_on(side)) {  // NOLINT(*-infinite-loop): `move_on` counts down
      Square::transpose(to, from, to_stride, from_stride,
                        typename Square::Part{std::min(rows, side), columns});
    }
  }
}

template <class Square>
void transpose_cached(std::byte* to, const std::byte* from, const Matrices& given) {
  constexpr std::int64_t width = Square::width;
  constexpr std::int64_t least = least_count<Square>;
  const Matrices matrices = given;  // No store can change a copy.
  const std::int64_t to_stride = matrices.to_column_stride;
  const std::int64_t from_stride = matrices.from_row_stride;
  const auto all_rows = aligned_strips<Square, least>(matrices.rows, band_rows, to, to_stride);
  const auto all_columns =
      aligned_strips<Square, least>(matrices.columns, Square::side, from, from_stride);
  for (std::int64_t left = matrices.count; left > 0; --left) {
    for (std::int64_t r = 0; r < matrices.rows; r = all_rows.after(r)) {
      const Strip rows = all_rows.at(r);
      for (std::int64_t c = 0; c < matrices.columns; c = all_columns.after(c)) {
        const Strip columns = all_columns.at(c);
        transpose_band<Square>(to + columns.start * to_stride + rows.start * width,
                               from + rows.start * from_stride + columns.start * width, to_stride,
                               from_stride, rows.count, columns.count);
      }
    }
    advance(to, matrices.to_matrix_stride);
    advance(from, matrices.from_matrix_stride);
  }
}

/// Fetches some evenly spaced runs, a share at a time.
struct RunsAhead {
  const std::byte* run;
  std::int64_t stride;
  std::int64_t bytes;
  std::int64_t left;

  HWY_INLINE void fetch(std::int64_t share) {
    for (; share > 0 && left > 0; --share, --left, advance(run, stride)) prefetch_run(run, bytes);
  }
};

/// With each piece of a band it fetches a share of the next band's destination, and of the `next`
/// tile's source.
template <class Square>
HWY_INLINE void transpose_tile(const Tile tile, const Tile next, std::int64_t to_stride,
                               std::int64_t from_stride) {
  constexpr std::int64_t width = Square::width;
  constexpr std::int64_t side = Square::side;
  constexpr std::int64_t piece_rows = std::max(side, fetching_piece_rows);
  const Strips<least_count<Square>> bands{tile.columns, side, side};
  const Strips<least_count<Square>> pieces{tile.rows.count, piece_rows, piece_rows};
  const std::int64_t piece_count = hwy::DivCeil(tile.rows.count, piece_rows);
  const std::int64_t column_share = hwy::DivCeil(side, piece_count);
  const std::int64_t row_share =
      hwy::DivCeil(next.rows.count, piece_count * hwy::DivCeil(tile.columns, side));
  RunsAhead source{next.from + next.rows.start * from_stride, from_stride, next.columns * width,
                   next.rows.count};
  for (std::int64_t left = 0; left < tile.columns; left += side) {
    const Strip columns = bands.at(left);
    const std::int64_t right = left + side;
    RunsAhead destination =
        right < tile.columns ? RunsAhead{tile.to + right * to_stride, to_stride,
                                         tile.rows.count * width, tile.columns - right}
                             : RunsAhead{next.to, to_stride, next.rows.count * width, next.columns};
    destination.left = std::min(destination.left, side);
    for (std::int64_t top = 0; top < tile.rows.count; top += piece_rows) {
      const Strip rows = pieces.at(top);
      source.fetch(row_share);
      destination.fetch(column_share);
      transpose_band<Square>(
          tile.to + columns.start * to_stride + rows.start * width,
          tile.from + (tile.rows.start + rows.start) * from_stride + columns.start * width,
          to_stride, from_stride, rows.count, columns.count);
    }
  }
}

template <class Square>
void transpose_fetching(std::byte* to, const std::byte* from, const Matrices& matrices) {
  constexpr std::int64_t width = Square::width;
  const std::int64_t to_stride = matrices.to_column_stride;
  const std::int64_t from_stride = matrices.from_row_stride;
  Tiles<Square, least_count<Square>> tiles(to, from, matrices,
                                           std::min(tile_write_bytes / width, band_rows),
                                           std::min(tile_read_bytes / width, tile_max_columns));
  for (Tile tile = tiles.take(); tile.columns > 0;) {
    const Tile next = tiles.take();
    transpose_tile<Square>(tile, next, to_stride, from_stride);
    tile = next;
  }
}

/// Whether going straight would keep more of `count` lines in one set of the cache than it holds.
template <class Square>
bool is_crowded(std::int64_t count, std::int64_t stride) {
  // The next square's accesses have already begun. Narrower vectors leave the rest of each cache
  // line to the next band.
  const std::int64_t in_use = std::min(count, Square::bytes == cache_line_bytes
                                                  ? std::max(Square::side, 2 * cache_set_lines)
                                                  : 8 * cache_set_lines);
  const std::int64_t reach = std::abs(stride) + crowded_slack_bytes;
  for (std::int64_t sets = 1; sets * cache_set_lines < in_use; sets *= 2) {
    const std::int64_t period = cache_way_bytes / sets;
    if (reach >= period && reach % period <= 2 * crowded_slack_bytes) return true;
  }
  return false;
}

/// The staged kernel where it is the faster, or else null.
template <class Square>
TransposeKernel select_staged(const Matrices& matrices, Residence residence) {
  const bool crowds = is_crowded<Square>(matrices.rows, matrices.from_row_stride) ||
                      is_crowded<Square>(matrices.columns, matrices.to_column_stride);
  if constexpr (Square::bytes == vector_bytes) {
    // The ends of a column are slow to write unless they are those of cache lines.
    const bool has_whole_lines = matrices.to_column_stride % cache_line_bytes == 0;
    const std::int64_t least =
        has_whole_lines || crowds ? streamed_min_aligned_column_bytes : streamed_min_column_bytes;
    if (residence == Residence::memory &&
        joined_rows(matrices, Square::width) * Square::width >= least)
      return StagedTranspose<Square, Residence::memory>::run;
  }
  if (!crowds) return nullptr;
  if (residence == Residence::cache) return StagedTranspose<Square, Residence::cache>::run;
  // Beside the wait for memory, the few rows of wider elements lose little by crowding.
  if constexpr (Square::width <= 4) return StagedTranspose<Square, Residence::far>::run;
  return nullptr;
}

template <std::int64_t width, std::int64_t bytes>
TransposeKernel select_square(const Matrices& matrices, Residence residence) {
  using Chosen = Square<width, bytes>;
  const std::int64_t shorter = std::min(matrices.rows, matrices.columns) * width;
  if constexpr (bytes >= vector_bytes / 2 && bytes > width) {
    const TransposeKernel staged =
        shorter >= bytes ? select_staged<Chosen>(matrices, residence) : nullptr;
    if (staged != nullptr) return staged;
  }
  // With masks, a square that is more than half full does better than several smaller ones.
  const bool fits = has_byte_masks ? shorter > bytes / 2 : shorter >= bytes;
  if constexpr (bytes > lane_bytes && bytes > 2 * width) {
    if (!fits) return select_square<width, bytes / 2>(matrices, residence);
  } else {
    if (!fits && !has_byte_masks) return nullptr;
  }
  return residence == Residence::cache ? transpose_cached<Chosen> : transpose_fetching<Chosen>;
}

template <std::int64_t width = 1>
TransposeKernel select_width(std::int64_t bytes, const Matrices& matrices, Residence residence) {
  if (bytes == width) return select_square<width, vector_bytes>(matrices, residence);
  if constexpr (width < lane_bytes) return select_width<width * 2>(bytes, matrices, residence);
  return nullptr;
}

[[maybe_unused]] TransposeKernel select_transpose(std::int64_t bytes, const Matrices& matrices,
                                                  Residence residence) {
  return select_width(bytes, matrices, residence);
}

#else

[[maybe_unused]] TransposeKernel select_transpose(std::int64_t /*bytes*/,
                                                  const Matrices& /*matrices*/,
                                                  Residence /*residence*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

#if !DTPACK_SQUARES_ON_NEON
HWY_EXPORT(select_transpose);
#endif

TransposeKernel transpose_kernel(std::int64_t bytes, const Matrices& matrices,
                                 Residence residence) {
  return DTPACK_DISPATCH_SQUARES(select_transpose)(bytes, matrices, residence);
}

}  // namespace dtpack::host
#endif
