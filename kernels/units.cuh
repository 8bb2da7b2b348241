// A unit is up to 16 bytes that one thread moves at once: some elements side by side, or one pair.
// Loads and stores know only sizes, and arithmetic only registers, so neither is compiled for each
// case of the other.
#pragma once

#include <cstring>

#include "arithmetic/combine.hpp"
#include "kernels/basics.cuh"

namespace dtpack::kernels {

/// A pair has its value in `low` and its index in `high`.
struct alignas(vector_bytes) Unit {
  std::uint64_t low;
  std::uint64_t high;
};

struct ElementSize {
  std::uint32_t bytes;         ///< Packed.
  std::uint32_t value_bytes;   ///< For a pair, else 0.
  std::uint32_t index_offset;  ///< For a pair in a layout.
};

DTPACK_OUTLINED ElementSize size_of(Basic basic) {
  ElementSize size{1, 0, 0};
  arithmetic::visit_portable(basic, [&](auto element) {
    using T = typename decltype(element)::Type;
    if constexpr (element.group == arithmetic::Group::pair) {
      size = {sizeof(typename T::Value) + sizeof(typename T::Index), sizeof(typename T::Value),
              offsetof(T, index)};
    } else {
      size.bytes = sizeof(T);
    }
  });
  return size;
}

/// One access of `bytes`, a power of two.
DTPACK_DEVICE Unit load_aligned(Address address, std::uint32_t bytes) {
  if (bytes == 16) return arithmetic::bits_as<Unit>(load<Vector>(address));
  if (bytes == 8) return {load<std::uint64_t>(address), 0};
  if (bytes == 4) return {load<std::uint32_t>(address), 0};
  if (bytes == 2) return {load<std::uint16_t>(address), 0};
  return {load<std::uint8_t>(address), 0};
}

DTPACK_DEVICE void store_aligned(Address address, std::uint32_t bytes, Unit unit) {
  if (bytes == 16) return store(address, arithmetic::bits_as<Vector>(unit));
  if (bytes == 8) return store(address, unit.low);
  if (bytes == 4) return store(address, static_cast<std::uint32_t>(unit.low));
  if (bytes == 2) return store(address, static_cast<std::uint16_t>(unit.low));
  store(address, static_cast<std::uint8_t>(unit.low));
}

DTPACK_DEVICE std::uint32_t lowest_bit(std::uint32_t bits) { return bits & (0U - bits); }

/// In as few accesses as the address allows.
DTPACK_OUTLINED Unit load_unaligned(Address address, std::uint32_t bytes) {
  const std::uint32_t width = lowest_bit(static_cast<std::uint32_t>(address) | bytes | 8U);
  Unit unit{};
  for (std::uint32_t at = 0; at < bytes; at += width) {
    const std::uint64_t part = load_aligned(address + at, width).low << (at % 8 * 8);
    unit = at < 8 ? Unit{unit.low | part, 0} : Unit{unit.low, unit.high | part};
  }
  return unit;
}

DTPACK_OUTLINED void store_unaligned(Address address, std::uint32_t bytes, Unit unit) {
  const std::uint32_t width = lowest_bit(static_cast<std::uint32_t>(address) | bytes | 8U);
  for (std::uint32_t at = 0; at < bytes; at += width) {
    store_aligned(address + at, width, {(at < 8 ? unit.low : unit.high) >> (at % 8 * 8), 0});
  }
}

/// How units lie on one side of a tile.
struct UnitShape {
  std::uint32_t bytes;  ///< Packed.
  bool is_aligned;
  std::uint32_t value_bytes;
  std::uint32_t index_offset;

  [[nodiscard]] DTPACK_DEVICE Unit read(Address address) const {
    if (is_aligned) return load_aligned(address, bytes);
    if (value_bytes == 0) return load_unaligned(address, bytes);
    return {load_unaligned(address, value_bytes).low,
            load_unaligned(address + index_offset, bytes - value_bytes).low};
  }

  DTPACK_DEVICE void write(Address address, Unit unit) const {
    if (is_aligned) return store_aligned(address, bytes, unit);
    if (value_bytes == 0) return store_unaligned(address, bytes, unit);
    store_unaligned(address, value_bytes, {unit.low, 0});
    store_unaligned(address + index_offset, bytes - value_bytes, {unit.high, 0});
  }
};

/// Makes each of the first `count` lanes of `To` from the same lane of `From` in `a` and `b`.
template <class To, class From, std::uint32_t count, class Function>
DTPACK_DEVICE Unit map_lanes(Unit a, Unit b, const Function& function) {
  Registers<From, count> first;
  Registers<From, count> second;
  Registers<To, count> results;
  memcpy(first, &a, sizeof first);
  memcpy(second, &b, sizeof second);
  DTPACK_UNROLL
  for (std::uint32_t i = 0; i < count; ++i) results[i] = function(first[i], second[i]);
  Unit result{};
  memcpy(&result, results, sizeof results);
  return result;
}

template <class T>
DTPACK_DEVICE T as_pair(Unit unit) {
  T pair;
  memcpy(&pair.value, &unit.low, sizeof pair.value);
  memcpy(&pair.index, &unit.high, sizeof pair.index);
  return pair;
}

/// Lanes past the unit's own bytes are computed too, and ignored.
DTPACK_OUTLINED Unit combine_units(Basic type, Op op, Unit target, Unit origin) {
  Unit result = origin;
  arithmetic::visit_portable(type, [&](auto element) {
    using Element = decltype(element);
    using T = typename Element::Type;
    arithmetic::visit_op<Element::group>(op, [&](auto tag) {
      const auto combine = [](T a, T b) { return arithmetic::combine<decltype(tag)::op>(a, b); };
      if constexpr (Element::group == arithmetic::Group::pair) {
        const T pair = combine(as_pair<T>(target), as_pair<T>(origin));
        memcpy(&result.low, &pair.value, sizeof pair.value);
        memcpy(&result.high, &pair.index, sizeof pair.index);
      } else {
        result = map_lanes<T, T, vector_bytes / sizeof(T)>(target, origin, combine);
      }
    });
  });
  return result;
}

DTPACK_OUTLINED Unit convert_unit(Basic from_type, Basic to_type, Unit unit) {
  arithmetic::visit_convertible(from_type, [&](auto from) {
    using From = typename decltype(from)::Type;
    arithmetic::visit_convertible(to_type, [&](auto to) {
      using To = typename decltype(to)::Type;
      constexpr std::uint32_t count =
          vector_bytes / (sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From));
      unit = map_lanes<To, From, count>(
          unit, unit, [](From value, From) { return arithmetic::convert<To>(value); });
    });
  });
  return unit;
}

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
DTPACK_OUTLINED void combine_atomically(Address address, Basic type, std::uint32_t bytes, Op op,
                                        Unit origin) {
  if (op == Op::replace) return store_aligned(address, bytes, origin);
  if (op == Op::sum && try_native_sum(address, type, bytes, origin)) return;
  if (bytes <= 2) return combine_by_swapping<std::uint16_t>(address, bytes, type, op, origin);
  if (bytes == 4) return combine_by_swapping<std::uint32_t>(address, bytes, type, op, origin);
  combine_by_swapping<std::uint64_t>(address, bytes, type, op, origin);
}

}  // namespace dtpack::kernels
