// Small elements at small strides, and reversal: many elements in each vector.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/shuffle.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/compress-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

template <class Lane>
using Lanes = hn::Repartition<Lane, Bytes>;

template <class Lane>
constexpr std::int64_t lane_bytes = sizeof(Lane);

template <class Lane>
HWY_INLINE void copy_rest(std::byte* to, const std::byte* from, std::int64_t first,
                          std::int64_t count, std::int64_t to_stride, std::int64_t from_stride) {
  for (std::int64_t i = first; i < count; ++i) {
    copy_fixed<sizeof(Lane)>(to + i * to_stride, from + i * from_stride);
  }
}

template <class Lane>
HWY_INLINE hn::Vec<Bytes> reversed(hn::Vec<Bytes> vector) {
  if constexpr (sizeof(Lane) == 1) {
    const auto pairs = hn::BitCast(Lanes<std::uint16_t>(), reversed<std::uint16_t>(vector));
    return hn::BitCast(Bytes(), hn::Or(hn::ShiftLeft<8>(pairs), hn::ShiftRight<8>(pairs)));
  } else {
    return hn::BitCast(Bytes(), hn::Reverse(Lanes<Lane>(), hn::BitCast(Lanes<Lane>(), vector)));
  }
}

/// Both sides are dense, and one of them runs backwards.
template <class Lane>
void reverse(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
             std::int64_t from_stride, std::int64_t /*bytes*/) {
  constexpr std::int64_t width = lane_bytes<Lane>;
  constexpr std::int64_t lanes = vector_bytes / width;
  if (to_stride < 0) {
    to += (count - 1) * to_stride;
    from += (count - 1) * from_stride;
  }
  if (count < lanes) return copy_rest<Lane>(to, from, 0, count, width, -width);
  const auto reverse_from = [=](std::int64_t i) HWY_ATTR {
    store_vector(reversed<Lane>(load_vector(from - (i + lanes - 1) * width)), to + i * width);
  };
  reverse_from(0);
  const auto past_aligned =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) % vector_bytes);
  for (std::int64_t i = lanes - past_aligned / width; i + lanes < count; i += lanes)
    reverse_from(i);
  reverse_from(count - lanes);
}

#if HWY_TARGET <= HWY_AVX3_DL

/// Blocks of any length at a small stride go to a dense destination.
void compress(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t /*to_stride*/,
              std::int64_t from_stride, std::int64_t bytes) {
  move_small_elements<Direction::pack>(const_cast<std::byte*>(from), to, count, from_stride,
                                       first_bytes(bytes), prefetch_lead_bytes);
}

void expand(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
            std::int64_t /*from_stride*/, std::int64_t bytes) {
  move_small_elements<Direction::unpack>(to, const_cast<std::byte*>(from), count, to_stride,
                                         first_bytes(bytes), prefetch_lead_bytes);
}

StridedKernel select_masked(std::int64_t bytes, std::int64_t to_stride, std::int64_t from_stride) {
  const auto holds_enough = [bytes](std::int64_t stride) {
    return stride > bytes && stride <= (vector_bytes - bytes) / words_a_compress;
  };
  if (to_stride == bytes && holds_enough(from_stride)) return compress;
  return from_stride == bytes && holds_enough(to_stride) ? expand : nullptr;
}

/// Two permutes, where Highway would sort all three channels.
template <class Lane>
HWY_INLINE hn::Vec<Lanes<Lane>> load_every_third(const std::byte* from) {
  constexpr std::size_t width = sizeof(Lane);
  static constexpr auto sources = [] {
    std::array<std::uint8_t, vector_bytes> bytes{};
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::uint8_t>(i / width * 3 * width + i % width);
    return bytes;
  }();
  const __m512i indices = _mm512_loadu_si512(sources.data());
  const __m512i front =
      _mm512_permutex2var_epi8(load_vector(from).raw, indices, load_vector(from + 64).raw);
  return {_mm512_mask_permutexvar_epi8(front, _mm512_movepi8_mask(indices), indices,
                                       load_vector(from + 128).raw)};
}

#else

template <class Lane>
HWY_INLINE hn::Vec<Lanes<Lane>> load_every_third(const std::byte* from) {
  hn::Vec<Lanes<Lane>> wanted;
  hn::Vec<Lanes<Lane>> second;
  hn::Vec<Lanes<Lane>> third;
  hn::LoadInterleaved3(Lanes<Lane>(), reinterpret_cast<const Lane*>(from), wanted, second, third);
  return wanted;
}

#endif

/// The first of each `step` lanes in the `step` vectors at `from`.
template <class Lane, int step>
HWY_INLINE hn::Vec<Lanes<Lane>> load_every(const std::byte* from) {
  const Lanes<Lane> lanes;
  if constexpr (step == 1) {
    return hn::BitCast(lanes, load_vector(from));
  } else if constexpr (step == 3) {
    return load_every_third<Lane>(from);
  } else {
    return hn::ConcatEven(lanes, load_every<Lane, step / 2>(from + step / 2 * vector_bytes),
                          load_every<Lane, step / 2>(from));
  }
}

/// Every `step`th element of the source goes to a dense destination.
template <class Lane, int step>
void compact(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t /*to_stride*/,
             std::int64_t /*from_stride*/, std::int64_t /*bytes*/) {
  constexpr std::int64_t width = lane_bytes<Lane>;
  constexpr std::int64_t lanes = vector_bytes / width;
  if (count <= lanes) return copy_rest<Lane>(to, from, 0, count, width, step * width);
  const auto compact_from = [=](std::int64_t i) HWY_ATTR {
    store_vector(hn::BitCast(Bytes(), load_every<Lane, step>(from + i * step * width)),
                 to + i * width);
  };
  // The loads run on to the next element, so the last one goes by itself.
  const std::int64_t last = count - 1;
  for (std::int64_t i = 0; i + lanes < last; i += lanes) compact_from(i);
  compact_from(last - lanes);
  copy_rest<Lane>(to, from, last, count, width, step * width);
}

/// A dense source goes to every `step`th element. Only a true masked store leaves the gaps alone.
template <class Lane, int step>
void spread(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t /*to_stride*/,
            std::int64_t /*from_stride*/, std::int64_t /*bytes*/) {
  constexpr std::int64_t width = lane_bytes<Lane>;
  constexpr std::int64_t stride = step * width;
  constexpr std::int64_t per_store = (vector_bytes - width) / stride + 1;
  constexpr std::uint8_t gap = 0x80;
  static constexpr auto sources = [] {
    std::array<std::uint8_t, vector_bytes> bytes{};
    for (std::int64_t i = 0; i < vector_bytes; ++i) {
      bytes[i] =
          i % stride < width ? static_cast<std::uint8_t>(i / stride * width + i % stride) : gap;
    }
    return bytes;
  }();
  const auto indices = hn::LoadU(Bytes(), sources.data());
  const auto is_data = hn::Ne(indices, hn::Set(Bytes(), gap));
  std::int64_t i = 0;
  for (; i + 16 / width < count; i += per_store) {
    const auto data =
        hn::LoadDup128(Bytes(), reinterpret_cast<const std::uint8_t*>(from + i * width));
    hn::BlendedStore(hn::TableLookupBytes(data, indices), is_data, Bytes(),
                     reinterpret_cast<std::uint8_t*>(to + i * stride));
  }
  copy_rest<Lane>(to, from, i, count, stride, width);
}

template <class Lane, int step>
StridedKernel select_step(std::int64_t to_stride, std::int64_t from_stride) {
  constexpr std::int64_t width = lane_bytes<Lane>;
  if (to_stride == width && from_stride == step * width) return compact<Lane, step>;
  if constexpr (has_byte_masks && vector_bytes == 32 && step * width <= 12) {
    if (from_stride == width && to_stride == step * width) return spread<Lane, step>;
  }
  if constexpr (step < 4) return select_step<Lane, step + 1>(to_stride, from_stride);
  return nullptr;
}

template <class Lane>
StridedKernel select_lane(std::int64_t to_stride, std::int64_t from_stride) {
  if (to_stride == -from_stride && std::abs(to_stride) == lane_bytes<Lane>) return reverse<Lane>;
  return select_step<Lane, 2>(to_stride, from_stride);
}

#endif

StridedKernel select_shuffle([[maybe_unused]] std::int64_t bytes,
                             [[maybe_unused]] std::int64_t to_stride,
                             [[maybe_unused]] std::int64_t from_stride) {
  StridedKernel kernel = nullptr;
#if HWY_TARGET != HWY_SCALAR
  if (bytes == 1) kernel = select_lane<std::uint8_t>(to_stride, from_stride);
  if (bytes == 2) kernel = select_lane<std::uint16_t>(to_stride, from_stride);
  if (bytes == 4) kernel = select_lane<std::uint32_t>(to_stride, from_stride);
  if (bytes == 8) kernel = select_lane<std::uint64_t>(to_stride, from_stride);
#endif
#if HWY_TARGET <= HWY_AVX3_DL
  if (kernel == nullptr) kernel = select_masked(bytes, to_stride, from_stride);
#endif
  return kernel;
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_shuffle);

StridedKernel shuffle_kernel(std::int64_t bytes, std::int64_t to_stride, std::int64_t from_stride) {
  return HWY_DYNAMIC_DISPATCH(select_shuffle)(bytes, to_stride, from_stride);
}

}  // namespace dtpack::host
#endif
