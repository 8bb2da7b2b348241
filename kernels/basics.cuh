// Small tools for all the kernels.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/jobs.hpp"
#include "kernels/launchers.hpp"
#include "kernels/seam.cuh"

namespace dtpack::kernels {

using Vector = uint4;

/// An array that stays in registers, as long as it is indexed in unrolled loops only.
template <class T, std::uint32_t size>
using Registers = T[size];  // NOLINT(*-c-arrays): std::array is not for device code

template <class T>
DTPACK_DEVICE T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(*-no-int-to-ptr)
}

template <class T>
DTPACK_DEVICE T load(Address address, Site site = Site::current()) {
  return ld<T>(pointer_to<T>(address), site);
}

template <class T>
DTPACK_DEVICE void store(Address address, T value, Site site = Site::current()) {
  st<T>(pointer_to<T>(address), value, site);
}

/// Gives zeros if the load is not wanted.
template <class T>
DTPACK_DEVICE T load_if(bool is_wanted, Address address, Site site = Site::current()) {
  if (is_wanted) return load<T>(address, site);
  sit_out(site);
  return {};
}

template <class T>
DTPACK_DEVICE void store_if(bool is_wanted, Address address, T value, Site site = Site::current()) {
  is_wanted ? store(address, value, site) : sit_out(site);
}

template <class T>
inline constexpr std::uint32_t shift_of = std::countr_zero(sizeof(T));

template <class T>
DTPACK_DEVICE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
DTPACK_DEVICE T larger(T a, T b) {
  return a < b ? b : a;
}

/// The last of `count` ascending keys that is at most `value`. The first one is.
template <class Key, class KeyAt>
DTPACK_DEVICE std::uint32_t last_at_most(std::uint32_t count, Key value, const KeyAt& key_at) {
  std::uint32_t low = 0;
  for (std::uint32_t high = count - 1; low < high;) {
    const std::uint32_t middle = (low + high + 1) / 2;
    const bool is_past = key_at(middle) > value;
    low = is_past ? low : middle;
    high = is_past ? middle - 1 : high;
  }
  return low;
}

/// Leaves the quotient in `dividend`, and returns the remainder.
template <class Index>
DTPACK_DEVICE Index divide(Index& dividend, const Divisor<Index>& divisor) {
  const Index quotient = (mul_high(dividend, divisor.multiplier) + dividend) >> divisor.shift;
  const Index remainder = dividend - quotient * divisor.value;
  dividend = quotient;
  return remainder;
}

DTPACK_DEVICE std::int64_t entry(const Table& table, std::uint64_t index,
                                 Site site = Site::current()) {
  return table.is_wide ? load<std::int64_t>(table.entries + 8 * index, site)
                       : load<std::int32_t>(table.entries + 4 * index, site);
}

template <class Index>
DTPACK_DEVICE std::int64_t offset_along(const Axis<Index>& axis, Index index) {
  return axis.table.entries != 0 ? entry(axis.table, index)
                                 : static_cast<std::int64_t>(index) * axis.stride;
}

inline LaunchShape shape_for(std::uint64_t tiles, std::uint32_t shared_bytes) {
  return {static_cast<std::uint32_t>(std::min(tiles, max_grid_blocks)), block_threads,
          shared_bytes};
}

template <class Kernels>
cudaError_t preload_all(const Kernels& kernels) {
  for (const auto kernel : kernels) {
    if (const cudaError_t status = preload(kernel); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

/// Where a word size comes in a list of kernels for 1, 2, 4, 8 and 16 bytes.
inline std::size_t word_index(std::uint32_t word_bytes) { return std::countr_zero(word_bytes); }

}  // namespace dtpack::kernels
