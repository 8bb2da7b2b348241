// Walking a nest's contiguous blocks in packed order.
#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/plan.hpp"

namespace dtpack::detail {

/// Calls `visit(offset, length)` for each block that holds the packed bytes [begin, end), cut to
/// them, until it returns false. Blocks that touch are not merged. Seeking costs O(log n).
/// @returns whether every block was visited.
template <class Visit>
bool for_each_block(const Nest& nest, std::int64_t begin, std::int64_t end, Visit&& visit,
                    std::int64_t base = 0) {
  if (begin >= end) return true;
  base += nest.offset;
  if (!nest.axes.empty()) {
    const Nest inner = nest.inner();
    for (std::int64_t i = begin / inner.bytes; i * inner.bytes < end; ++i) {
      const std::int64_t start = i * inner.bytes;
      if (!for_each_block(inner, std::max<std::int64_t>(begin - start, 0),
                          std::min(end - start, inner.bytes), visit,
                          base + nest.axes[0].offset(i))) {
        return false;
      }
    }
    return true;
  }
  const Runs* runs = nest.leaf.runs;
  const Segments* segments = nest.leaf.segments;
  if (runs == nullptr && segments == nullptr) return visit(base + begin, end - begin);

  const Table& starts = runs != nullptr ? runs->starts : segments->starts;
  for (std::int64_t i = starts.floor_index(begin); starts[i] < end; ++i) {
    const std::int64_t from = std::max(begin, starts[i]) - starts[i];
    const std::int64_t to = std::min(end, starts[i + 1]) - starts[i];
    const bool go_on = runs != nullptr
                           ? for_each_block(runs->items[i].nest(), from, to, visit, base)
                           : visit(base + segments->offsets[i] + from, to - from);
    if (!go_on) return false;
  }
  return true;
}

}  // namespace dtpack::detail
