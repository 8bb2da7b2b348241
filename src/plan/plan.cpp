#include "plan/plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace dtpack::detail {

bool same_shape(const Nest& a, const Nest& b) {
  return a.leaf == b.leaf && std::ranges::equal(a.axes, b.axes);
}

std::int64_t block_count(const Nest& nest) {
  if (nest.bytes == 0) return 0;
  std::int64_t in_leaf = nest.leaf.segments != nullptr ? nest.leaf.segments->count() : 1;
  if (nest.leaf.runs != nullptr) in_leaf = nest.leaf.runs->blocks;
  return nest.bytes / nest.leaf.bytes * in_leaf;
}

std::uint64_t alignment_bits(const Nest& nest) {
  auto bits = static_cast<std::uint64_t>(nest.leaf.bytes);
  for (const Axis& axis : nest.axes) bits |= axis.bits();
  if (const Segments* segments = nest.leaf.segments) {
    bits |= segments->offsets.bits() | segments->starts.bits();
  }
  if (nest.leaf.runs != nullptr) bits |= nest.leaf.runs->bits;
  return bits;
}

std::optional<std::size_t> fastest_outer_loop(const Nest& nest, std::int64_t reach) {
  std::optional<std::size_t> fastest;
  if (nest.axes.empty()) return fastest;
  // Gathers have stride 0, and so take no part.
  std::int64_t smallest_stride = std::min(std::abs(nest.axes.back().stride_bytes), reach);
  for (std::size_t d = 0; d + 1 < nest.axes.size(); ++d) {
    const std::int64_t stride = std::abs(nest.axes[d].stride_bytes);
    if (stride == 0 || stride >= smallest_stride) continue;
    smallest_stride = stride;
    fastest = d;
  }
  return fastest;
}

}  // namespace dtpack::detail
