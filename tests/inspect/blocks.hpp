#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "dtpack/inspect.hpp"
#include "model/model.hpp"

namespace dtpack::test {

using Blocks = std::vector<Block>;

inline Blocks blocks_of(std::span<const Iov::Entry> entries) {
  Blocks blocks;
  for (const Iov::Entry& entry : entries) blocks.push_back({entry.offset, entry.length});
  return blocks;
}

/// What `blocks` hold of the packed bytes [begin, end).
inline Blocks window_of(const Blocks& blocks, std::int64_t begin, std::int64_t end) {
  Blocks window;
  std::int64_t position = 0;
  for (const Block& block : blocks) {
    const std::int64_t from = std::max(begin, position);
    const std::int64_t to = std::min(end, position + block.length);
    if (from < to) window.push_back({block.offset + from - position, to - from});
    position += block.length;
  }
  return window;
}

}  // namespace dtpack::test
