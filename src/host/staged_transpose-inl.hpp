// A transpose in two passes over each tile. Included once for each SIMD target.
#include "host/tiles-inl.hpp"

#if defined(DTPACK_HOST_STAGED_TRANSPOSE) == defined(HWY_TARGET_TOGGLE)
#ifdef DTPACK_HOST_STAGED_TRANSPOSE
#undef DTPACK_HOST_STAGED_TRANSPOSE
#else
#define DTPACK_HOST_STAGED_TRANSPOSE
#endif

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {

/// Where the columns go on in the next matrix, the matrices are one tall one.
HWY_INLINE std::int64_t joined_rows(const Matrices& matrices, std::int64_t width) {
  return matrices.rows * (matrices.to_matrix_stride == matrices.rows * width ? matrices.count : 1);
}

/// Steps through the source's rows, and on into the next matrix.
class RowCursor {
 public:
  HWY_INLINE RowCursor(const std::byte* from, const Matrices& matrices, std::int64_t row)
      : at_(from + row / matrices.rows * matrices.from_matrix_stride +
            row % matrices.rows * matrices.from_row_stride),
        left_(matrices.rows - row % matrices.rows),
        rows_(matrices.rows),
        stride_(matrices.from_row_stride),
        matrix_stride_(matrices.from_matrix_stride) {}

  HWY_INLINE const std::byte* take() {
    const std::byte* const row = at_;
    advance(at_, stride_);
    if (HWY_UNLIKELY(--left_ == 0)) {
      advance(at_, matrix_stride_ - rows_ * stride_);
      left_ = rows_;
    }
    return row;
  }

 private:
  const std::byte* at_;
  std::int64_t left_;
  std::int64_t rows_;
  std::int64_t stride_;
  std::int64_t matrix_stride_;
};

/// Takes the first step of all a tile's squares, and then the second. So it reads a few rows and
/// writes a few columns at a time, each in a long run. That suits strides at which a square's rows
/// would evict each other, and streaming stores. Both sides must hold a whole square.
template <class Square, Residence residence>
class StagedTranspose {
 public:
  static void run(std::byte* to, const std::byte* from, const Matrices& matrices) {
    StagedTranspose staged(matrices);
    Matrices joined = matrices;
    joined.rows = staged.rows_;
    if (joined.rows != matrices.rows) joined.count = 1;
    Tiles<Square, side> tiles(to, from, joined, tile_rows, tile_columns);
    for (Tile tile = staged.with_spare_rows(tiles.take()); tile.columns > 0;) {
      const Tile next = staged.with_spare_rows(tiles.take());
      staged.read(tile);
      staged.write(tile, next.columns > 0 ? next : tile);
      tile = next;
    }
  }

 private:
  using Vector = typename Square::Vector;
  static constexpr bool fetches = residence != Residence::cache;
  static constexpr bool streams = residence == Residence::memory;
  static constexpr std::int64_t width = Square::width;
  static constexpr std::int64_t side = Square::side;
  static constexpr std::int64_t tile_rows = tile_write_bytes / width;
  static constexpr std::int64_t tile_columns = std::min(tile_read_bytes / width, tile_max_columns);
  /// Only whole cache lines can bypass the cache, so a tile has the rows to finish its last ones.
  static constexpr std::int64_t spare_rows = streams ? cache_line_bytes / width : 0;
  /// The odd vector keeps the bands in different sets of the cache.
  static constexpr std::int64_t band_vectors = tile_rows + spare_rows + 1;

  // NOLINTNEXTLINE(*-member-init): a tile is written before it is read
  HWY_INLINE explicit StagedTranspose(const Matrices& matrices)
      : matrices_(matrices), rows_(joined_rows(matrices, width)) {}

  [[nodiscard]] HWY_INLINE Tile with_spare_rows(Tile tile) const {
    const auto end = reinterpret_cast<std::uintptr_t>(tile.to) + tile.rows.count * width;
    if ((end | matrices_.to_column_stride) % cache_line_bytes != 0)
      tile.rows.count = std::min(tile.rows.count + spare_rows, rows_ - tile.rows.start);
    return tile;
  }

  HWY_INLINE void read(const Tile tile) {
    RowCursor cursor(tile.from, matrices_, tile.rows.start);
    for (std::int64_t top = 0; top < tile.rows.count; top += side) {
      if (top + side > tile.rows.count)
        cursor = RowCursor(tile.from, matrices_, tile.rows.start + tile.rows.count - side);
      for (std::int64_t row = top; row < top + side; row += Square::group_rows) {
        const std::byte* rows[Square::group_rows];
#pragma GCC unroll 8
        for (const std::byte*& start : rows) start = cursor.take();
        read_group(words_ + row, rows, tile.columns);
      }
    }
  }

  static HWY_INLINE void read_group(Vector* words,
                                    const std::byte* const (&rows)[Square::group_rows],
                                    std::int64_t columns) {
    for (std::int64_t left = 0; left < columns; left += side, words += band_vectors) {
      const std::int64_t offset = pulled_back(left, side, columns) * width;
      Vector group[Square::group_rows];
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < Square::group_rows; ++i)
        group[i] = load_register<Square::bytes>(rows[i] + offset);
      Square::interleave_group(words, group);
    }
  }

  /// Meanwhile it fetches the `next` tile, a share with each few columns.
  HWY_INLINE void write(const Tile tile, const Tile next) const {
    const std::int64_t stride = matrices_.to_column_stride;
    const std::int64_t shares = hwy::DivCeil(tile.columns, side) * Square::group_rows;
    const std::int64_t rows_a_share = fetches ? hwy::DivCeil(next.rows.count, shares) : 0;
    RowCursor ahead(next.from, matrices_, next.rows.start);
    const Vector* words = words_;
    for (std::int64_t left = 0; left < tile.columns; left += side, words += band_vectors) {
      for (std::int64_t index = 0; index < Square::group_rows; ++index) {
        for (std::int64_t i = 0; i < rows_a_share; ++i)
          prefetch_run(ahead.take(), next.columns * width);
        const std::int64_t first = pulled_back(left, side, tile.columns) + Square::column(index, 0);
        if constexpr (streams) {
          stream_columns(tile.to + first * stride, words, index, tile.rows);
        } else {
          for (std::int64_t i = 0; fetches && i < Square::groups && first < next.columns; ++i)
            prefetch_run(next.to, next.rows.count * width, (first + Square::column(0, i)) * stride);
          gather_columns(tile.to + first * stride, words, stride, Square::lane_columns * stride,
                         index, tile.rows.count);
        }
      }
    }
  }

  /// The second step for vector `index` of the groups, down all the squares of a band.
  static HWY_INLINE void gather_columns(std::byte* to, const Vector* words, std::int64_t stride,
                                        std::int64_t lane_stride, std::int64_t index,
                                        std::int64_t rows) {
    for (std::int64_t top = 0; top < rows; top += side) {
      Square::gather_columns(to + pulled_back(top, side, rows) * width, words + top, stride,
                             lane_stride, index);
    }
  }

  /// Each column has its own alignment, so it goes through a buffer. A cache line is written by
  /// the tile in which it starts, and only the ends of a column go through the cache.
  HWY_INLINE void stream_columns(std::byte* first, const Vector* words, std::int64_t index,
                                 const Strip rows) const {
    constexpr std::int64_t pitch = (tile_rows + spare_rows) * width;
    alignas(cache_line_bytes) std::byte runs[Square::groups * pitch];
    gather_columns(runs, words, pitch, Square::words_a_lane * pitch, index, rows.count);

    const std::int64_t length = rows.count * width;
    for (std::int64_t i = 0; i < Square::groups; ++i) {
      std::byte* const to = first + Square::column(0, i) * matrices_.to_column_stride;
      const std::byte* const run = runs + i * pitch;
      std::int64_t done = std::min(bytes_to_alignment(to, cache_line_bytes), length);
      if (rows.start == 0 && done > 0) std::memcpy(to, run, done);
      for (; done + cache_line_bytes <= length; done += cache_line_bytes) {
        for (std::int64_t at = done; at < done + cache_line_bytes; at += Square::bytes) {
          hn::Stream(load_register<Square::bytes>(run + at), hn::DFromV<Vector>(),
                     reinterpret_cast<std::uint8_t*>(to + at));
        }
      }
      if (rows.start + rows.count == rows_ && done < length)
        std::memcpy(to + done, run + done, length - done);
    }
  }

  Matrices matrices_;
  std::int64_t rows_;  ///< Of the joined matrices.
  alignas(cache_line_bytes) Vector words_[tile_columns / side * band_vectors];
};

}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
