// Transposes between a few planes and the pixels that interleave them, such as NCHW and NHWC, where
// a pixel is no longer than a lane.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/channels.cpp"
#include <hwy/foreach_target.h>

#include "host/kernels.hpp"
#include "host/square-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

/// Moves a vector of each plane at a time. The channels are padded to `slots`, a power of two, and
/// a lane has a piece for each. So one shuffle turns a lane's pixels into pieces, and the pieces
/// are transposed like elements.
template <std::int64_t width, std::int64_t slots>
class Channels {
 public:
  /// The source's rows are the planes, and the destination's pixels touch.
  static void interleave(std::byte* to, const std::byte* from, const Matrices& given) {
    const Matrices matrices = given;  // No store can change a copy.
    const std::int64_t pixels = matrices.columns;
    const std::int64_t pixel_bytes = matrices.to_column_stride;
    const Channels channels(/*to_pixels=*/true, matrices.rows, matrices.from_row_stride,
                            pixel_bytes);
    for (std::int64_t left = matrices.count; left > 0; --left) {
      for (std::int64_t done = 0; done < pixels; done += step_pixels) {
        const std::int64_t first = pulled_back(done, step_pixels, pixels);
        // Each store runs on into the pixels of the next, so the last ones go through a buffer.
        std::byte last[slots * bytes];
        std::byte* const start = to + first * pixel_bytes;
        const bool overruns = channels.reach() > (pixels - first) * pixel_bytes;
        channels.interleave_step(overruns ? last : start, from + first * width);
        if (overruns) std::memcpy(start, last, step_pixels * pixel_bytes);
      }
      advance(to, matrices.to_matrix_stride);
      advance(from, matrices.from_matrix_stride);
    }
  }

  /// The destination's columns are the planes. The source's pixels may be padded.
  static void deinterleave(std::byte* to, const std::byte* from, const Matrices& given) {
    const Matrices matrices = given;
    const std::int64_t pixels = matrices.rows;
    const std::int64_t pixel_bytes = matrices.from_row_stride;
    const std::int64_t padding = pixel_bytes - matrices.columns * width;
    const Channels channels(/*to_pixels=*/false, matrices.columns, matrices.to_column_stride,
                            pixel_bytes);
    for (std::int64_t left = matrices.count; left > 0; --left) {
      for (std::int64_t done = 0; done < pixels; done += step_pixels) {
        const std::int64_t first = pulled_back(done, step_pixels, pixels);
        // So does each load.
        std::byte last[slots * bytes];
        const std::byte* const start = from + first * pixel_bytes;
        const bool overruns = channels.reach() > (pixels - first) * pixel_bytes - padding;
        if (overruns) std::memcpy(last, start, step_pixels * pixel_bytes - padding);
        channels.deinterleave_step(to + first * width, overruns ? last : start);
      }
      advance(to, matrices.to_matrix_stride);
      advance(from, matrices.from_matrix_stride);
    }
  }

 private:
  static constexpr std::int64_t bytes = vector_bytes;
  static constexpr std::int64_t piece_bytes = lane_bytes / slots;
  static constexpr std::int64_t lane_pixels = piece_bytes / width;
  static constexpr std::int64_t step_pixels = bytes / width;
  using Vector = Register<bytes>;

  HWY_INLINE Channels(bool to_pixels, std::int64_t count, std::int64_t plane_stride,
                      std::int64_t pixel_bytes)
      : order_(order_of(to_pixels, count, pixel_bytes)),
        count_(count),
        plane_stride_(plane_stride),
        lane_stride_(lane_pixels * pixel_bytes) {}

  /// How many bytes a step touches, from its first pixel on.
  [[nodiscard]] HWY_INLINE std::int64_t reach() const {
    return (step_pixels / lane_pixels - 1) * lane_stride_ + lane_bytes;
  }

  HWY_INLINE void interleave_step(std::byte* pixels, const std::byte* planes) const {
    Vector vectors[slots];
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < slots; ++i) {
      vectors[i] = i < count_ ? load_register<bytes>(planes + i * plane_stride_)
                              : hn::Zero(hn::DFromV<Vector>());
    }
    interleave_in_lanes<piece_bytes>(vectors);
#pragma GCC unroll 16
    for (Vector& vector : vectors) vector = hn::TableLookupBytes(vector, order_);
    store_lanes(vectors, pixels, lane_stride_);
  }

  HWY_INLINE void deinterleave_step(std::byte* planes, const std::byte* pixels) const {
    Vector vectors[slots];
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < slots; ++i, advance(pixels, lane_stride_)) {
      make_opaque(pixels);
      vectors[i] = hn::TableLookupBytes(load_lanes<bytes>(pixels, slots * lane_stride_), order_);
    }
    interleave_in_lanes<piece_bytes>(vectors);
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < slots; ++i) {
      if (i < count_) store_register(vectors[i], planes + i * plane_stride_);
    }
  }

  /// The shuffle between a lane's pieces and its pixels.
  static HWY_INLINE Vector order_of(bool to_pixels, std::int64_t channels,
                                    std::int64_t pixel_bytes) {
    alignas(lane_bytes) std::uint8_t order[lane_bytes] = {};
    for (std::int64_t in_pieces = 0; in_pieces < channels * piece_bytes; ++in_pieces) {
      const std::int64_t channel = in_pieces / piece_bytes;
      const std::int64_t pixel = in_pieces % piece_bytes / width;
      const std::int64_t in_pixels = pixel * pixel_bytes + channel * width + in_pieces % width;
      const auto [to, from] =
          to_pixels ? std::pair(in_pixels, in_pieces) : std::pair(in_pieces, in_pixels);
      order[to & (lane_bytes - 1)] = static_cast<std::uint8_t>(from);
    }
    return hn::LoadDup128(hn::DFromV<Vector>(), order);
  }

  template <std::int64_t length>
  static HWY_INLINE Register<length> load_lanes(const std::byte* from, std::int64_t stride) {
    if constexpr (length == lane_bytes) {
      return load_register<length>(from);
    } else {
      return hn::Combine(hn::FixedTag<std::uint8_t, length>(),
                         load_lanes<length / 2>(from + length / 2 / lane_bytes * stride, stride),
                         load_lanes<length / 2>(from, stride));
    }
  }

  /// The first lane of every vector, then the second, and so on.
  template <class Lanes>
  static HWY_INLINE void store_lanes(const Lanes (&vectors)[slots], std::byte*& to,
                                     std::int64_t stride) {
    if constexpr (sizeof(Lanes) == lane_bytes) {
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < slots; ++i, advance(to, stride)) {
        make_opaque(to);
        store_register(vectors[i], to);
      }
    } else {
      const hn::Half<hn::DFromV<Lanes>> half;
      hn::Vec<decltype(half)> halves[slots];
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < slots; ++i) halves[i] = hn::LowerHalf(half, vectors[i]);
      store_lanes(halves, to, stride);
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < slots; ++i) halves[i] = hn::UpperHalf(half, vectors[i]);
      store_lanes(halves, to, stride);
    }
  }

  Vector order_;
  std::int64_t count_;
  std::int64_t plane_stride_;
  std::int64_t lane_stride_;
};

template <std::int64_t width, std::int64_t slots = 2>
TransposeKernel select_slots(bool interleaves, std::int64_t pixel_bytes) {
  if constexpr (slots * width < lane_bytes) {
    if (pixel_bytes > slots * width)
      return select_slots<width, slots * 2>(interleaves, pixel_bytes);
  }
  return interleaves ? Channels<width, slots>::interleave : Channels<width, slots>::deinterleave;
}

[[maybe_unused]] TransposeKernel select_channels(std::int64_t bytes, const Matrices& matrices) {
  const std::int64_t rows = matrices.rows;
  const std::int64_t columns = matrices.columns;
  const std::int64_t from_stride = matrices.from_row_stride;
  const std::int64_t to_stride = matrices.to_column_stride;
  const bool interleaves = rows > 1 && to_stride == rows * bytes && to_stride <= lane_bytes &&
                           columns * bytes >= vector_bytes;
  const bool deinterleaves =
      from_stride >= columns * bytes && from_stride <= lane_bytes && rows * bytes >= vector_bytes;
  if (!interleaves && !deinterleaves) return nullptr;
  const std::int64_t pixel_bytes = interleaves ? to_stride : from_stride;
  switch (bytes) {
    case 1:
      return select_slots<1>(interleaves, pixel_bytes);
    case 2:
      return select_slots<2>(interleaves, pixel_bytes);
    case 4:
      return select_slots<4>(interleaves, pixel_bytes);
    case 8:
      return select_slots<8>(interleaves, pixel_bytes);
    default:
      return nullptr;
  }
}

#else

[[maybe_unused]] TransposeKernel select_channels(std::int64_t /*bytes*/,
                                                 const Matrices& /*matrices*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

#if !DTPACK_SQUARES_ON_NEON
HWY_EXPORT(select_channels);
#endif

TransposeKernel channels_kernel(std::int64_t bytes, const Matrices& matrices) {
  return DTPACK_DISPATCH_SQUARES(select_channels)(bytes, matrices);
}

}  // namespace dtpack::host
#endif
