// Applying an op to one element of memory, atomically.
#pragma once

#include "kernels/buffer.cuh"

namespace dtpack::kernels {

/// There is no swap of one byte, so that takes the word around it, with the others as they are.
template <class Word>
DTPACK_DEVICE void combine_by_swapping(Address address, std::uint32_t bytes, Basic type, Op op,
                                       Unit origin) {
  const auto shift = static_cast<std::uint32_t>(8 * (address % sizeof(Word)));
  const Address word = address - address % sizeof(Word);
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * bytes) << shift;
  Word seen = load<Word>(word);
  for (auto expected = static_cast<Word>(~seen); seen != expected;) {
    expected = seen;
    const std::uint64_t combined =
        combine_units(type, op, {std::uint64_t{expected} >> shift, 0}, origin).low;
    seen = atomic_compare_swap(pointer_to<Word>(word), expected,
                               static_cast<Word>((expected & ~mask) | (combined << shift & mask)));
  }
}

/// The hardware's float32 addition flushes subnormals. From this magnitude of the addend on, none
/// can arise or matter.
inline constexpr float smallest_native_addend = 0x1p-100F;

/// Uses the hardware's atomic addition, where there is one that gives the host's result.
DTPACK_DEVICE bool try_native_sum(Address address, Basic type, std::uint32_t bytes, Unit origin) {
  const auto low_half = static_cast<std::uint32_t>(origin.low);
  if (type == Basic::float32) {
    const auto addend = arithmetic::bits_as<float>(low_half);
    if (addend < smallest_native_addend && addend > -smallest_native_addend) return false;
    atomic_add(pointer_to<float>(address), addend);
  } else if (type == Basic::float64) {
    atomic_add(pointer_to<double>(address), arithmetic::bits_as<double>(origin.low));
  } else if (bytes == 4) {
    atomic_add(pointer_to<std::uint32_t>(address), low_half);
  } else if (bytes == 8) {
    atomic_add(pointer_to<std::uint64_t>(address), origin.low);
  }
  return bytes >= 4;
}

/// For one aligned integer or real element of at most 8 bytes.
DTPACK_DEVICE void combine_atomically(Address address, Basic type, std::uint32_t bytes, Op op,
                                      Unit origin) {
  if (op == Op::replace) return store_unit(true, address, bytes, origin);
  if (op == Op::sum && try_native_sum(address, type, bytes, origin)) return;
  if (bytes <= 2) return combine_by_swapping<std::uint16_t>(address, bytes, type, op, origin);
  if (bytes == 4) return combine_by_swapping<std::uint32_t>(address, bytes, type, op, origin);
  combine_by_swapping<std::uint64_t>(address, bytes, type, op, origin);
}

}  // namespace dtpack::kernels
