// Moving the bytes that a mask marks in a vector to or from a dense place, with AVX-512 VBMI2.
// Included once for each SIMD target.
#include <hwy/highway.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "host/opaque.hpp"
#include "host/tuning.hpp"
#include "plan/transfer.hpp"

#if defined(DTPACK_HOST_COMPRESS) == defined(HWY_TARGET_TOGGLE)
#ifdef DTPACK_HOST_COMPRESS
#undef DTPACK_HOST_COMPRESS
#else
#define DTPACK_HOST_COMPRESS
#endif

#if HWY_TARGET <= HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {

/// The mask of a vector's first 0 to 64 bytes.
HWY_INLINE std::uint64_t first_bytes(std::int64_t count) {
  return _bzhi_u64(~std::uint64_t{0}, static_cast<std::uint32_t>(count));
}

/// `packed_mask` marks as many bytes as `mask`, from the first on.
template <detail::Direction direction>
HWY_INLINE void move_masked(std::byte* memory, std::byte* packed, std::uint64_t mask,
                            std::uint64_t packed_mask) {
  // Highway would use the forms that clear the other bytes, which on Zen wait for their register.
  if constexpr (direction == detail::Direction::pack) {
    const __m512i data = _mm512_maskz_loadu_epi8(mask, memory);
    _mm512_mask_storeu_epi8(packed, packed_mask, _mm512_mask_compress_epi8(data, mask, data));
  } else {
    const __m512i data = _mm512_maskz_loadu_epi8(packed_mask, packed);
    _mm512_mask_storeu_epi8(memory, mask, _mm512_mask_expand_epi8(data, mask, data));
  }
}

/// Moves `count` elements whose bytes `element` marks, as many at a time as a vector holds. It
/// fetches the memory `lead` bytes on.
template <detail::Direction direction>
HWY_INLINE void move_small_elements(std::byte* memory, std::byte* packed, std::int64_t count,
                                    std::int64_t stride, std::uint64_t element, std::int64_t lead) {
  const std::int64_t room = std::countl_zero(element);
  const std::int64_t bytes = std::popcount(element);
  // Compressing keeps the order of memory, so elements that share a vector must not interleave.
  const std::int64_t group = stride >= 64 - room ? room / stride + 1 : 1;
  std::uint64_t mask = element;
  for (std::int64_t held = 1; held < group; held *= 2) mask |= mask << (held * stride);
  mask &= first_bytes((group - 1) * stride + 64 - room);
  const std::uint64_t packed_mask = first_bytes(group * bytes);
  // A store that spans two cache lines costs twice as much, even if its mask spares one of them.
  constexpr std::int64_t min_groups_to_align = 32;
  const auto in_line = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(memory) % 64);
  if (direction == detail::Direction::unpack && group * stride == 64 && in_line != 0 &&
      count >= min_groups_to_align * group && (in_line & (stride - 1)) + 64 - room <= stride) {
    const std::int64_t head = group - in_line / stride;
    move_masked<direction>(memory, packed, mask & first_bytes(head * stride),
                           first_bytes(head * bytes));
    mask <<= in_line & (stride - 1);
    advance(memory, 64 - in_line);
    packed += head * bytes;
    count -= head;
  }
#pragma GCC unroll 2
  for (; count >= group; count -= group, advance(memory, group * stride), packed += group * bytes) {
    __builtin_prefetch(memory + lead);
    __builtin_prefetch(packed + prefetch_lead_bytes);
    move_masked<direction>(memory, packed, mask, packed_mask);
  }
  if (count == 0) return;
  move_masked<direction>(memory, packed, mask & first_bytes(count * stride),
                         first_bytes(count * bytes));
}

}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
