#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "host/tuning.hpp"

namespace dtpack::host {

/// How many blocks ahead to fetch, so that about equally many cache lines are on their way.
inline std::int64_t blocks_ahead(std::int64_t bytes) {
  return bytes <= short_block_bytes ? prefetch_blocks : bytes < prefetch_bytes ? 4 : 1;
}

/// Starts to fetch a block, or as much of a long one as the hardware needs to take over.
[[gnu::always_inline]] inline void prefetch_block(const std::byte* block, std::int64_t bytes) {
  __builtin_prefetch(block);
  if (bytes <= 8) return;
  const std::int64_t last = std::min(bytes, prefetch_bytes) - 1;
  for (std::int64_t at = cache_line_bytes; at < last; at += cache_line_bytes)
    __builtin_prefetch(block + at);
  __builtin_prefetch(block + last);
}

}  // namespace dtpack::host
