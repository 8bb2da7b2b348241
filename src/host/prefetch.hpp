#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "host/tuning.hpp"

namespace dtpack::host {

/// How far from a block the one lies that is fetched while it is copied.
struct Lead {
  std::int64_t to;
  std::int64_t from;
};

/// How many blocks ahead to fetch, so that about equally many cache lines are on their way.
inline std::int64_t blocks_ahead(std::int64_t bytes) {
  return bytes <= short_block_bytes ? prefetch_blocks
                                    : std::max<std::int64_t>(prefetch_lead_bytes / bytes, 1);
}

/// The same along a stride, where fetching from memory gains by starting pages ahead.
inline std::int64_t blocks_ahead_in_line(std::int64_t bytes) {
  return blocks_ahead(bytes) * (bytes < prefetch_start_bytes ? prefetch_line_factor : 1);
}

/// Whether so many blocks, of `bytes` in all, fit a cache if each takes a line more than its
/// length.
inline bool fits_cache(std::int64_t blocks, std::int64_t bytes, std::int64_t cache_bytes) {
  return blocks <= cache_bytes / cache_line_bytes &&
         bytes <= cache_bytes - blocks * cache_line_bytes;
}

/// Whether the hardware's prefetchers would lose track of so many blocks at this stride.
inline bool is_far(std::int64_t stride, std::int64_t count, std::int64_t bytes) {
  return std::abs(stride) >= prefetch_min_stride &&
         (count > 2 * prefetch_blocks || count * bytes > 2 * prefetch_lead_bytes);
}

/// Starts to fetch a block, or as much of a long one as the hardware needs to take over.
[[gnu::always_inline]] inline void prefetch_block(const std::byte* block, std::int64_t bytes) {
  __builtin_prefetch(block);
  if (bytes <= 8) return;
  const std::int64_t last = std::min(bytes, prefetch_start_bytes) - 1;
  for (std::int64_t at = cache_line_bytes; at < last; at += cache_line_bytes)
    __builtin_prefetch(block + at);
  __builtin_prefetch(block + last);
}

}  // namespace dtpack::host
