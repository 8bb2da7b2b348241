// Cutting matrices into tiles of squares. Included once for each SIMD target.
#include "host/kernels.hpp"
#include "host/square-inl.hpp"

#if defined(DTPACK_HOST_TILES) == defined(HWY_TARGET_TOGGLE)
#ifdef DTPACK_HOST_TILES
#undef DTPACK_HOST_TILES
#else
#define DTPACK_HOST_TILES
#endif

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {

HWY_INLINE std::int64_t bytes_to_alignment(const std::byte* address, std::int64_t alignment) {
  return static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(address) % alignment);
}

/// Some of a matrix's rows or columns.
struct Strip {
  std::int64_t start;
  std::int64_t count;
};

/// Cuts a side of a matrix into strips. One that would be shorter than `least` overlaps its
/// neighbour instead.
template <std::int64_t least>
struct Strips {
  std::int64_t total;
  std::int64_t length;
  std::int64_t first_length;

  [[nodiscard]] HWY_INLINE std::int64_t after(std::int64_t start) const {
    return start == 0 ? first_length : start + length;
  }
  [[nodiscard]] HWY_INLINE Strip at(std::int64_t start) const {
    const std::int64_t count = std::max(std::min(after(start), total) - start, least);
    return {least == 1 ? start : pulled_back(start, count, total), count};
  }
};

/// The first strip is cut short if the squares after it then split no cache lines. `address` and
/// `stride` are those of the buffer that is dense along this side.
template <class Square, std::int64_t least>
HWY_INLINE Strips<least> aligned_strips(std::int64_t total, std::int64_t length,
                                        const std::byte* address, std::int64_t stride) {
  const std::int64_t gap = bytes_to_alignment(address, Square::bytes);
  const bool aligns = gap >= Square::width && stride % Square::bytes == 0 &&
                      total >= aligning_min_squares * Square::side;
  return {total, length, aligns ? length - Square::side + gap / Square::width : length};
}

struct Tile {
  std::byte* to;
  const std::byte* from;  ///< Where its first column is in the matrix's first row.
  Strip rows;
  std::int64_t columns;
};

/// Hands out the matrices' tiles along the source's rows, and then an empty one.
template <class Square, std::int64_t least>
class Tiles {
 public:
  HWY_INLINE Tiles(std::byte* to, const std::byte* from, const Matrices& matrices,
                   std::int64_t rows, std::int64_t columns)
      : to_(to),
        from_(from),
        matrices_(matrices),
        rows_(aligned_strips<Square, least>(matrices.rows, rows, to, matrices.to_column_stride)),
        columns_(aligned_strips<Square, least>(matrices.columns, columns, from,
                                               matrices.from_row_stride)) {}

  HWY_INLINE Tile take() {
    if (matrices_.count == 0) return {};
    const Strip rows = rows_.at(row_);
    const Strip columns = columns_.at(column_);
    const Tile tile{to_ + columns.start * matrices_.to_column_stride + rows.start * Square::width,
                    from_ + columns.start * Square::width, rows, columns.count};
    column_ = columns_.after(column_);
    if (column_ >= columns_.total) column_ = 0, row_ = rows_.after(row_);
    if (row_ >= rows_.total) {
      row_ = 0;
      --matrices_.count;
      advance(to_, matrices_.to_matrix_stride);
      advance(from_, matrices_.from_matrix_stride);
    }
    return tile;
  }

 private:
  std::byte* to_;
  const std::byte* from_;
  Matrices matrices_;
  Strips<least> rows_;
  Strips<least> columns_;
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
};

/// Fetches what lies `lead` on from `run` into the second-level cache, which the hardware does not
/// do for far-apart rows.
HWY_INLINE void prefetch_run(const std::byte* run, std::int64_t bytes, std::int64_t lead = 0) {
  advance(run, lead);
  bytes += static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(run) % cache_line_bytes);
  for (; bytes > 0; bytes -= cache_line_bytes, advance(run, cache_line_bytes))
    __builtin_prefetch(run, 0, 2);
}

}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
