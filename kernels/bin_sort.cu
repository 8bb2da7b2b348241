// Sorts a Dispatch's entries with CUB's stable radix sort, and counts each bin's by searching them.
#include <algorithm>

#include "kernels/bin_sort.hpp"
#include "kernels/seam.cuh"

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#include <cub/thread/thread_search.cuh>
#else
#include "emulator/cub.hpp"
#endif

namespace dtpack::kernels {
namespace {

constexpr std::uint32_t threads = 256;
constexpr std::int64_t max_blocks = 1 << 16;
constexpr std::size_t array_alignment = 256;

/// A bin is its own key. After the last come a key for -1, and one for all that are out of range.
using Key = std::uint32_t;

struct Pass {
  BinSort job;
  Key* keys;
  std::int64_t* entries;
};

DTPACK_DEVICE std::int64_t first_item() {
  return std::int64_t{block_index()} * threads + thread_index();
}
DTPACK_DEVICE std::int64_t item_step() { return std::int64_t{grid_blocks()} * threads; }

DTPACK_DEVICE std::int64_t bin_of(const BinSort& job, std::int64_t entry) {
  const void* const place = static_cast<const char*>(job.bins) + entry * job.bin_bytes;
  const std::uint64_t bits = job.bin_bytes == 1   ? ld<std::uint8_t>(place)
                             : job.bin_bytes == 2 ? ld<std::uint16_t>(place)
                             : job.bin_bytes == 4 ? ld<std::uint32_t>(place)
                                                  : ld<std::uint64_t>(place);
  const std::int64_t unused_bits = job.is_signed ? 64 - 8 * job.bin_bytes : 0;
  return static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
}

DTPACK_KERNEL(threads)
make_keys(Pass pass) {
  const std::int64_t bins = pass.job.bins_per_rank * pass.job.ranks;
  for (std::int64_t entry = first_item(); entry < pass.job.entries; entry += item_step()) {
    const std::int64_t bin = bin_of(pass.job, entry);
    const bool is_padding = bin == -1 && pass.job.is_signed;
    const std::int64_t key = bin >= 0 && bin < bins ? bin : bins + (is_padding ? 0 : 1);
    st<Key>(pass.keys + entry, static_cast<Key>(key));
    st<std::int64_t>(pass.entries + entry, entry);
  }
}

DTPACK_DEVICE std::int64_t keys_under(const Pass& sorted, std::int64_t key) {
  return cub::LowerBound(static_cast<const Key*>(sorted.keys), sorted.job.entries,
                         static_cast<Key>(key));
}

DTPACK_DEVICE std::int64_t record_word(const Pass& sorted, std::int64_t rank, std::int64_t word) {
  const BinSort& job = sorted.job;
  if (word >= header_words + job.bins_per_rank) return 0;
  if (word >= header_words) {
    const std::int64_t bin = rank * job.bins_per_rank + word - header_words;
    return keys_under(sorted, bin + 1) - keys_under(sorted, bin);
  }
  if (word == word_bins_per_rank) return job.bins_per_rank;
  if (word == word_is_signed) return job.is_signed ? 1 : 0;
  const std::int64_t first_bad = keys_under(sorted, job.bins_per_rank * job.ranks + 1);
  if (first_bad == job.entries) return -1;
  const auto entry = ld<std::int64_t>(sorted.entries + first_bad);
  return word == word_bad_row ? entry / job.columns : bin_of(job, entry);
}

DTPACK_KERNEL(threads)
count_keys(Pass sorted) {
  const BinSort& job = sorted.job;
  for (std::int64_t i = first_item(); i < job.ranks * job.record_words; i += item_step())
    st<std::int64_t>(job.records + i,
                     record_word(sorted, i / job.record_words, i % job.record_words));
  if (job.columns == 1) return;
  for (std::int64_t i = first_item(); i < job.entries; i += item_step())
    st<std::int64_t>(job.sorted_rows + i, ld<std::int64_t>(sorted.entries + i) / job.columns);
}

LaunchShape shape_of(std::int64_t items) {
  return {static_cast<std::uint32_t>(std::min((items + threads - 1) / threads, max_blocks)),
          threads};
}

/// The sort makes a pass for every few bits, so it is told of only those that differ.
int key_bits(const BinSort& job) {
  int bits = 1;
  while ((job.bins_per_rank * job.ranks + 1) >> bits != 0) ++bits;
  return bits;
}

}  // namespace

cudaError_t launch_bin_sort(const BinSort& job, std::byte* scratch, std::size_t& scratch_bytes,
                            cudaStream_t stream) {
  // Two arrays of keys, and the entries, which take as much as both.
  const std::size_t keys_bytes =
      (job.entries * sizeof(Key) + array_alignment - 1) / array_alignment * array_alignment;
  const auto place = [&](int arrays) {
    return scratch != nullptr ? scratch + arrays * keys_bytes : nullptr;
  };
  const Pass given{job, reinterpret_cast<Key*>(place(0)),
                   reinterpret_cast<std::int64_t*>(place(2))};
  const Pass sorted{job, reinterpret_cast<Key*>(place(1)), job.sorted_entries};
  const auto sort = [&](std::size_t& cub_bytes) {
    if (job.entries == 0) return cudaSuccess;
    return cub::DeviceRadixSort::SortPairs(place(4), cub_bytes, given.keys, sorted.keys,
                                           given.entries, sorted.entries, job.entries, 0,
                                           key_bits(job), stream);
  };
  if (scratch == nullptr) {
    std::size_t cub_bytes = 1;
    const cudaError_t status = sort(cub_bytes);
    scratch_bytes = 4 * keys_bytes + cub_bytes;
    return status;
  }

  cudaError_t status =
      job.entries > 0 ? launch(make_keys, shape_of(job.entries), stream, given) : cudaSuccess;
  std::size_t cub_bytes = scratch_bytes - 4 * keys_bytes;
  if (status == cudaSuccess) status = sort(cub_bytes);
  if (status != cudaSuccess) return status;
  const std::int64_t rows = job.columns == 1 ? 0 : job.entries;
  return launch(count_keys, shape_of(std::max(job.ranks * job.record_words, rows)), stream, sorted);
}

}  // namespace dtpack::kernels
