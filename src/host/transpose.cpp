// Transposes in cache tiles, each made of small ones that are turned in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/transpose.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

/// Larger than `tile_bytes`, since the prefetches gain more from long lines than the first-level
/// cache would.
constexpr std::int64_t register_tile_bytes = 2 * tile_bytes;
/// A source that spans less is probably in a cache.
constexpr std::int64_t prefetch_min_matrix_bytes = 256 << 10;

using Vector = hn::Vec<Bytes>;

/// A patch is what is turned in registers: 16 bytes of each of a vector's worth of rows.
template <std::int64_t width>
constexpr std::int64_t patch_columns = 16 / width;
template <std::int64_t width>
constexpr std::int64_t patch_rows = vector_bytes / width;

/// 16 bytes at `low`, and in a wide vector 16 more at `low + distance`.
HWY_INLINE Vector load_halves(const std::byte* low, [[maybe_unused]] std::int64_t distance) {
#if HWY_MAX_BYTES >= 32
  const hn::Half<Bytes> half;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(low);
  return hn::Combine(Bytes(), hn::LoadU(half, bytes + distance), hn::LoadU(half, bytes));
#else
  return load_vector(low);
#endif
}

template <std::int64_t width>
HWY_INLINE void transpose_patch(std::byte* to, const std::byte* from, std::int64_t to_stride,
                                std::int64_t from_stride) {
  constexpr std::int64_t count = patch_columns<width>;
  std::array<Vector, count> rows;
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < count; ++i) {
    rows[i] = load_halves(from + i * from_stride, count * from_stride);
  }
  if constexpr (count > 1) {
    // Interleaving the two halves of the rows log2(count) times transposes them.
    const hn::Repartition<hwy::UnsignedFromSize<width>, Bytes> lanes;
#pragma GCC unroll 4
    for (std::int64_t round = 1; round < count; round *= 2) {
      std::array<Vector, count> mixed;
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < count / 2; ++i) {
        const auto upper = hn::BitCast(lanes, rows[i]);
        const auto lower = hn::BitCast(lanes, rows[i + count / 2]);
        mixed[2 * i] = hn::BitCast(Bytes(), hn::InterleaveLower(lanes, upper, lower));
        mixed[2 * i + 1] = hn::BitCast(Bytes(), hn::InterleaveUpper(lanes, upper, lower));
      }
      rows = mixed;
    }
  }
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < count; ++i) store_vector(rows[i], to + i * to_stride);
}

/// Where the piece of `length` that would start at `start` does, so that it ends by `total`.
/// The last piece overlaps the one before it, which needs no code for edges.
HWY_INLINE std::int64_t pulled_back(std::int64_t start, std::int64_t length, std::int64_t total) {
  return std::min(start, total - length);
}

struct Tile {
  std::byte* to;
  const std::byte* from;
  Matrix shape;
};

/// Fetches into the cache of the given level, which the hardware does not do for far-apart lines.
template <int level>
HWY_INLINE void prefetch_line(const std::byte* line, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += cache_line_bytes) {
    __builtin_prefetch(line + at, 0, 4 - level);
  }
}

/// Meanwhile it fetches the destination some columns ahead, and the source of the `next` tile.
template <std::int64_t width>
HWY_INLINE void transpose_tile(const Tile& tile, const Tile& next, bool fetches_source) {
  constexpr std::int64_t step = patch_columns<width>;
  constexpr std::int64_t columns_ahead = std::max<std::int64_t>(step, 4);
  const auto [rows, columns, from_stride, to_stride] = tile.shape;
  const std::int64_t next_rows = fetches_source ? next.shape.rows : 0;
  const std::int64_t next_rows_a_step = next_rows * step / columns + 1;
  std::int64_t next_row = 0;
  for (std::int64_t c = 0; c < columns; c += step) {
    for (const std::int64_t end = std::min(next_row + next_rows_a_step, next_rows); next_row < end;
         ++next_row) {
      prefetch_line<2>(next.from + next_row * next.shape.from_row_stride,
                       next.shape.columns * width);
    }
    for (std::int64_t ahead = c + columns_ahead; ahead < c + columns_ahead + step; ++ahead) {
      if (ahead < columns) {
        prefetch_line<1>(tile.to + ahead * to_stride, rows * width);
      } else if (ahead - columns < next.shape.columns) {
        prefetch_line<1>(next.to + (ahead - columns) * to_stride, next.shape.rows * width);
      }
    }
    const std::int64_t column = pulled_back(c, step, columns);
    for (std::int64_t r = 0; r < rows; r += patch_rows<width>) {
      const std::int64_t row = pulled_back(r, patch_rows<width>, rows);
      transpose_patch<width>(tile.to + column * to_stride + row * width,
                             tile.from + row * from_stride + column * width, to_stride,
                             from_stride);
    }
  }
}

template <std::int64_t width>
void transpose(std::byte* to, const std::byte* from, const Matrix& matrix) {
  constexpr std::int64_t tile_columns = (width == 1 ? 128 : 256) / width;
  constexpr std::int64_t tile_rows = register_tile_bytes / (tile_columns * width);
  // Rows at a power-of-two stride would evict each other, so a tile is first copied to here.
  constexpr std::int64_t staged_stride = tile_columns * width + cache_line_bytes;
  alignas(cache_line_bytes) std::array<std::byte, tile_rows * staged_stride> staged;
  const bool is_staged =
      matrix.from_row_stride % 256 == 0 && matrix.columns * width >= cache_line_bytes;
  const bool fetches_source =
      matrix.rows * std::abs(matrix.from_row_stride) >= prefetch_min_matrix_bytes;

  std::int64_t r = 0;
  std::int64_t c = 0;
  const auto take_tile = [&]() -> Tile {
    if (r >= matrix.rows) return {};
    const std::int64_t columns =
        std::clamp(matrix.columns - c, is_staged ? cache_line_bytes / width : patch_columns<width>,
                   tile_columns);
    const std::int64_t rows = std::clamp(matrix.rows - r, patch_rows<width>, tile_rows);
    const std::int64_t column = pulled_back(c, columns, matrix.columns);
    const std::int64_t row = pulled_back(r, rows, matrix.rows);
    c += tile_columns;
    if (c >= matrix.columns) c = 0, r += tile_rows;
    return {to + column * matrix.to_column_stride + row * width,
            from + row * matrix.from_row_stride + column * width,
            {rows, columns, matrix.from_row_stride, matrix.to_column_stride}};
  };
  for (Tile tile = take_tile(); tile.shape.rows > 0;) {
    const Tile next = take_tile();
    if (is_staged) {
      for (std::int64_t i = 0; i < tile.shape.rows; ++i) {
        LongMove::copy(staged.data() + i * staged_stride, tile.from + i * matrix.from_row_stride,
                       tile.shape.columns * width);
      }
      tile.from = staged.data();
      tile.shape.from_row_stride = staged_stride;
    }
    transpose_tile<width>(tile, next, fetches_source);
    tile = next;
  }
}

template <std::int64_t width = 1>
TransposeKernel select_width(std::int64_t bytes, const Matrix& matrix) {
  if (bytes == width && matrix.rows >= patch_rows<width> &&
      matrix.columns >= patch_columns<width>) {
    return transpose<width>;
  }
  if constexpr (width < 16) return select_width<width * 2>(bytes, matrix);
  return nullptr;
}

TransposeKernel select_transpose(std::int64_t bytes, const Matrix& matrix) {
  return select_width(bytes, matrix);
}

#else

TransposeKernel select_transpose(std::int64_t /*bytes*/, const Matrix& /*matrix*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_transpose);

TransposeKernel transpose_kernel(std::int64_t bytes, const Matrix& matrix) {
  return HWY_DYNAMIC_DISPATCH(select_transpose)(bytes, matrix);
}

}  // namespace dtpack::host
#endif
