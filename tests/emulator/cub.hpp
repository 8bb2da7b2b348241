// What the kernels use of CUB, written from its documented contract. The sort is one kernel on the
// stream, so the emulator checks its order and each of its accesses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/seam.cuh"

namespace cub {

/// The offset of the first of `count` sorted values that is not less than `value`.
template <class Value, class Offset>
Offset LowerBound(const Value* values, Offset count, Value value) {  // NOLINT(*-identifier-naming)
  Offset first = 0;
  for (Offset end = count; first < end;) {
    const Offset middle = first + (end - first) / 2;
    if (dtpack::kernels::ld<Value>(values + middle) < value) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

class DeviceRadixSort {
 public:
  /// A stable sort by the bits [begin_bit, end_bit) of the keys. Without `storage`, it only says
  /// how much it needs. It overwrites that, and no two of the arrays may overlap.
  template <class Key, class Value, class Count>
  static cudaError_t SortPairs(  // NOLINT(*-identifier-naming)
      void* storage, std::size_t& storage_bytes, const Key* keys_in, Key* keys_out,
      const Value* values_in, Value* values_out, Count count, int begin_bit, int end_bit,
      cudaStream_t stream) {
    static_assert(std::is_unsigned_v<Key> && sizeof(Key) < sizeof(std::uint64_t));
    const auto size = static_cast<std::size_t>(count);
    const std::size_t needed = size * (sizeof(Key) + sizeof(Value)) + 767;
    if (storage == nullptr) return storage_bytes = needed, cudaSuccess;
    if (storage_bytes < needed || begin_bit < 0 || begin_bit > end_bit ||
        end_bit > 8 * int{sizeof(Key)} ||
        overlap({{storage, needed},
                 {keys_in, size * sizeof(Key)},
                 {keys_out, size * sizeof(Key)},
                 {values_in, size * sizeof(Value)},
                 {values_out, size * sizeof(Value)}}))
      return cudaErrorInvalidValue;
    if (const cudaError_t status = cudaMemsetAsync(storage, 0xa5, needed, stream)) return status;
    const std::uint64_t mask = (std::uint64_t{1} << end_bit) - (std::uint64_t{1} << begin_bit);
    return dtpack::kernels::launch(
        sort<Key, Value>, {}, stream,
        Job<Key, Value>{keys_in, keys_out, values_in, values_out, size, mask});
  }

 private:
  template <class Key, class Value>
  struct Job {
    const Key* keys_in;
    Key* keys_out;
    const Value* values_in;
    Value* values_out;
    std::size_t count;
    std::uint64_t mask;
  };

  static bool overlap(std::vector<std::pair<const void*, std::size_t>> arrays) {
    std::ranges::sort(arrays);
    return std::ranges::adjacent_find(arrays, [](const auto& low, const auto& high) {
             return static_cast<const char*>(low.first) + low.second > high.first;
           }) != arrays.end();
  }

  template <class Key, class Value>
  static void sort(Job<Key, Value> job) {
    using dtpack::kernels::ld;
    using dtpack::kernels::st;
    std::vector<std::pair<std::uint64_t, std::size_t>> order(job.count);
    for (std::size_t i = 0; i < job.count; ++i) order[i] = {ld<Key>(job.keys_in + i) & job.mask, i};
    std::ranges::sort(order);
    for (std::size_t i = 0; i < job.count; ++i) {
      st<Key>(job.keys_out + i, ld<Key>(job.keys_in + order[i].second));
      st<Value>(job.values_out + i, ld<Value>(job.values_in + order[i].second));
    }
  }
};

}  // namespace cub
