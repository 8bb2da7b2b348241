#include "plan/plan.hpp"

namespace dtpack::detail {

std::int64_t block_count(const Nest& nest) {
  if (nest.bytes == 0) return 0;
  std::int64_t in_leaf = nest.leaf.segments != nullptr ? nest.leaf.segments->count() : 1;
  if (nest.leaf.runs != nullptr) {
    in_leaf = 0;
    for (const Run& run : nest.leaf.runs->items) in_leaf += block_count(run.nest());
  }
  return nest.bytes / nest.leaf.bytes * in_leaf;
}

std::uint64_t alignment_bits(const Nest& nest) {
  auto bits = static_cast<std::uint64_t>(nest.leaf.bytes);
  for (const Axis& axis : nest.axes) {
    bits |= axis.table != nullptr ? axis.table->bits() : axis.stride_bytes;
  }
  if (const Segments* segments = nest.leaf.segments) {
    bits |= segments->offsets.bits() | segments->starts.bits();
  }
  if (nest.leaf.runs != nullptr) {
    for (const Run& run : nest.leaf.runs->items) bits |= run.offset | alignment_bits(run.nest());
  }
  return bits;
}

}  // namespace dtpack::detail
