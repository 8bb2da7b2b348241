// Whether run-time indices that the CPU reads name a slice twice.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/selection.hpp"

namespace dtpack::detail {

/// Whether the indices in use are proved to differ, in no more than `max_bytes` of memory.
[[nodiscard]] inline bool indices_differ(const Selection& selection, std::int64_t max_bytes) {
  if (selection.unique) return true;
  if (selection.bound / 8 > max_bytes) return false;
  std::vector<bool> seen(selection.bound);
  const std::int64_t count = selection.count ? selection.count->entry(0) : selection.indices.size();
  for (std::int64_t i = 0; i < count; ++i) {
    if (selection.indices.entry(i) == selection.skip) continue;
    auto bit = seen[selection.indices.entry(i)];
    if (bit) return false;
    bit = true;
  }
  return true;
}

}  // namespace dtpack::detail
