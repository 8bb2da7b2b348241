// Transposing in registers. Included once for each SIMD target.
#include "host/block_moves-inl.hpp"
#include "host/opaque.hpp"

#if defined(DTPACK_HOST_SQUARE) == defined(HWY_TARGET_TOGGLE)
#ifdef DTPACK_HOST_SQUARE
#undef DTPACK_HOST_SQUARE
#else
#define DTPACK_HOST_SQUARE
#endif

// SVE's vectors have no size, and so cannot go in an array. Every AArch64 CPU also has NEON.
#if HWY_ARCH_ARM_A64 && (HWY_TARGETS & HWY_NEON)
#define DTPACK_SQUARES_ON_NEON 1
#define DTPACK_DISPATCH_SQUARES(function) N_NEON::function
#else
#define DTPACK_SQUARES_ON_NEON 0
#define DTPACK_DISPATCH_SQUARES(function) HWY_DYNAMIC_DISPATCH(function)
#endif

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {

// Vectors are kept in plain arrays. std::array is not compiled for the target, so on NEON it cannot
// construct one.

/// A vector is made of lanes of so many bytes, and most shuffles stay within them.
inline constexpr std::int64_t lane_bytes = 16;

template <std::int64_t bytes>
using Register = hn::Vec<hn::FixedTag<std::uint8_t, bytes>>;

template <std::int64_t bytes>
HWY_INLINE Register<bytes> load_register(const std::byte* from) {
  return hn::LoadU(hn::FixedTag<std::uint8_t, bytes>(),
                   reinterpret_cast<const std::uint8_t*>(from));
}

template <class Vector>
HWY_INLINE void store_register(Vector vector, std::byte* to) {
  hn::StoreU(vector, hn::DFromV<Vector>(), reinterpret_cast<std::uint8_t*>(to));
}

/// Interleaves the vectors' elements of `width` bytes, in each lane by itself: the first element of
/// every vector, then the second of every vector, and so on.
template <std::int64_t width, class Vector, std::size_t count>
HWY_INLINE void interleave_in_lanes(Vector (&vectors)[count]) {
  if constexpr (count > 1) {
    const hn::DFromV<Vector> bytes;
    const hn::Repartition<hwy::UnsignedFromSize<width>, decltype(bytes)> elements;
    constexpr int rounds = std::countr_zero(count);
#pragma GCC unroll 4
    for (int round = 0; round < rounds; ++round) {
      Vector mixed[count];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count / 2; ++i) {
        const auto first = hn::BitCast(elements, vectors[i]);
        const auto second = hn::BitCast(elements, vectors[i + count / 2]);
        mixed[2 * i] = hn::BitCast(bytes, hn::InterleaveLower(elements, first, second));
        mixed[2 * i + 1] = hn::BitCast(bytes, hn::InterleaveUpper(elements, first, second));
      }
#pragma GCC unroll 16
      for (std::size_t i = 0; i < count; ++i) vectors[i] = mixed[i];
    }
  }
}

/// Replaces two vectors by their even lanes and their odd lanes.
template <class Vector>
HWY_INLINE void deinterleave_lanes(Vector& first, Vector& second) {
  const Vector old = first;
  if constexpr (sizeof(Vector) == 2 * lane_bytes) {
    first = hn::ConcatLowerLower(hn::DFromV<Vector>(), second, old);
    second = hn::ConcatUpperUpper(hn::DFromV<Vector>(), second, old);
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // Highway has no name for this. Without a mask, GCC 12 warns of an uninitialised operand.
    first.raw = _mm512_maskz_shuffle_i64x2(0xff, old.raw, second.raw, 0b10'00'10'00);
    second.raw = _mm512_maskz_shuffle_i64x2(0xff, old.raw, second.raw, 0b11'01'11'01);
#else
    static_assert(sizeof(Vector) == 2 * lane_bytes);
#endif
  }
}

/// Where the piece of `length` that would start at `start` does, so that it ends by `total`.
/// The last piece overlaps the one before it, which needs no code for edges.
HWY_INLINE std::int64_t pulled_back(std::int64_t start, std::int64_t length, std::int64_t total) {
  return std::min(start, total - length);
}

/// A square is what is transposed in registers: as many rows as a vector has elements, and a vector
/// of each. So with 64-byte vectors it reads and writes whole cache lines.
///
/// It takes two steps, neither of which touches more than eight rows or columns at once. The first
/// interleaves each group of rows, so that a column's elements lie together in a word. The second
/// takes the same vector of every group, and gathers each column's words.
template <std::int64_t element_bytes, std::int64_t register_bytes>
struct Square {
  using Vector = Register<register_bytes>;
  static constexpr std::int64_t width = element_bytes;
  static constexpr std::int64_t bytes = register_bytes;
  static constexpr std::int64_t side = bytes / width;
  static constexpr std::int64_t word_bytes = width == 1 ? 8 : lane_bytes;
  static constexpr std::int64_t group_rows = word_bytes / width;
  static constexpr std::int64_t groups = side / group_rows;
  static constexpr std::int64_t lanes = bytes / lane_bytes;
  static constexpr std::int64_t lane_columns = lane_bytes / width;
  static constexpr std::int64_t words_a_lane = lane_bytes / word_bytes;

  /// Which of a square's rows and columns exist. Only masks can leave some out.
  struct Whole {
    static constexpr std::int64_t rows = side;
    static constexpr std::int64_t columns = side;
    HWY_INLINE Vector load(const std::byte* from) const { return load_register<bytes>(from); }
    HWY_INLINE void store(Vector vector, std::byte* to) const { store_register(vector, to); }
  };
  struct Part {
    std::int64_t rows;
    std::int64_t columns;
    HWY_INLINE Vector load(const std::byte* from) const {
      return hn::MaskedLoad(hn::FirstN(Tag(), columns * width), Tag(),
                            reinterpret_cast<const std::uint8_t*>(from));
    }
    HWY_INLINE void store(Vector vector, std::byte* to) const {
      hn::BlendedStore(vector, hn::FirstN(Tag(), rows * width), Tag(),
                       reinterpret_cast<std::uint8_t*>(to));
    }
  };

  template <class Extent = Whole>
  static HWY_INLINE void transpose(std::byte* to, const std::byte* from, std::int64_t to_stride,
                                   std::int64_t from_stride, const Extent extent = {}) {
    Vector words[side];
#pragma GCC unroll 8
    for (std::int64_t top = 0; top < side; top += group_rows) {
      Vector rows[group_rows];
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < group_rows; ++i, advance(from, from_stride)) {
        make_opaque(from);
        rows[i] = top + i < extent.rows ? extent.load(from) : hn::Zero(Tag());
      }
      interleave_group(words + top, rows, /*exists=*/top < extent.rows);
    }
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < group_rows; ++i) {
      if (column(i, 0) < extent.columns)
        gather_columns(to, words, to_stride, lane_columns * to_stride, i, extent);
      advance(to, words_a_lane * to_stride);
    }
  }

  /// The first step, for one group's rows.
  static HWY_INLINE void interleave_group(Vector* words, Vector (&rows)[group_rows],
                                          bool exists = true) {
    if (exists) interleave_in_lanes<width>(rows);
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < group_rows; ++i) words[i] = rows[i];
  }

  /// The second step, for vector `index` of every group. `to` is where its first column goes,
  /// and `lane_stride` leads to the column that lies a lane further.
  template <class Extent = Whole>
  static HWY_INLINE void gather_columns(std::byte* to, const Vector* words, std::int64_t stride,
                                        std::int64_t lane_stride, std::int64_t index,
                                        const Extent extent = {}) {
    Vector columns[words_a_lane][lanes];
#pragma GCC unroll 4
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      Vector pieces[words_a_lane];
#pragma GCC unroll 2
      for (std::int64_t k = 0; k < words_a_lane; ++k)
        pieces[k] = words[(lane * words_a_lane + k) * group_rows + index];
      interleave_in_lanes<word_bytes>(pieces);
#pragma GCC unroll 2
      for (std::int64_t k = 0; k < words_a_lane; ++k) columns[k][lane] = pieces[k];
    }
#pragma GCC unroll 2
    for (Vector(&alike)[lanes] : columns) transpose_lanes(alike);
#pragma GCC unroll 4
    for (std::int64_t lane = 0; lane < lanes; ++lane, advance(to, lane_stride)) {
      make_opaque(to);
#pragma GCC unroll 2
      for (std::int64_t k = 0; k < words_a_lane; ++k) {
        if (column(index, lane * words_a_lane + k) >= extent.columns) return;
        extent.store(columns[k][lane], to + k * stride);
      }
    }
  }

  /// The column that is word `word` of vector `index`, in every group.
  static constexpr std::int64_t column(std::int64_t index, std::int64_t word) {
    return word / words_a_lane * lane_columns + index * words_a_lane + word % words_a_lane;
  }

 private:
  using Tag = hn::FixedTag<std::uint8_t, bytes>;

  static HWY_INLINE void transpose_lanes(Vector (&vectors)[lanes]) {
    if constexpr (lanes > 1) deinterleave_lanes(vectors[0], vectors[1]);
    if constexpr (lanes > 2) {
      deinterleave_lanes(vectors[2], vectors[3]);
      deinterleave_lanes(vectors[0], vectors[2]);
      deinterleave_lanes(vectors[1], vectors[3]);
    }
  }
};

}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
