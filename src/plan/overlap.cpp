#include "plan/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "plan/blocks.hpp"
#include "plan/compile.hpp"

namespace dtpack::detail {
namespace {

/// Sorting this many blocks costs less than compiling them did.
constexpr std::int64_t cheap_to_sort = 1024;

/// A nest's loops by rising stride, with the signs dropped, since those only mirror the pattern.
class SortedLoops {
 public:
  // NOLINTNEXTLINE(*-member-init): only the first `count_` are read.
  explicit SortedLoops(const Nest& nest) {
    for (const Axis& axis : nest.axes) {
      if (axis.table != nullptr) continue;
      const Axis loop{axis.count, std::abs(axis.stride_bytes), nullptr};
      std::size_t slot = count_++;
      for (; slot > 0 && loops_[slot - 1].stride_bytes > loop.stride_bytes; --slot) {
        loops_[slot] = loops_[slot - 1];
      }
      loops_[slot] = loop;
    }
  }

  [[nodiscard]] std::span<const Axis> get() const { return {loops_.data(), count_}; }

 private:
  std::array<Axis, max_axes> loops_;
  std::size_t count_ = 0;
};

std::int64_t first_block_bytes(const Leaf& leaf) {
  if (leaf.runs != nullptr) return first_block_bytes(leaf.runs->items[0].leaf);
  return leaf.segments != nullptr ? leaf.segments->length(0) : leaf.bytes;
}

/// Whether a block `distance` away lands on one of `loop`'s blocks.
bool lands_on(const Axis& loop, std::int64_t distance, std::int64_t block_bytes) {
  const std::int64_t turn = std::min(distance / loop.stride_bytes, loop.count - 1);
  const std::int64_t past = distance - turn * loop.stride_bytes;
  return past < block_bytes || (turn + 1 < loop.count && loop.stride_bytes - past < block_bytes);
}

/// Whether each loop steps clear over everything inside it.
bool loops_prove_disjoint(const Nest& nest) {
  const SortedLoops loops(nest);
  if (!nest.leaf.is_block() || loops.get().size() != nest.axes.size()) return false;
  std::int64_t span = nest.leaf.bytes;
  for (const Axis& loop : loops.get()) {
    if (loop.stride_bytes < span) return false;
    span += (loop.count - 1) * loop.stride_bytes;
  }
  return true;
}

/// Whether any of a table's blocks, `length(i)` bytes each, overlaps the one before it. The loop
/// has no branch and stays in the entries' own width, so that it is vectorised.
template <class Entry, class Length>
bool any_overlaps_previous(const Table& table, const Length& length) {
  using Distance = std::make_unsigned_t<Entry>;
  const Entry* offsets = table.entries<Entry>();
  Distance found = 0;
  for (std::int64_t i = 1; i < table.size(); ++i) {
    const Distance step = Distance(offsets[i]) - Distance(offsets[i - 1]);
    const Distance rises = offsets[i] > offsets[i - 1];
    found |=
        (rises & (step < Distance(length(i - 1)))) | (~rises & (0 - step < Distance(length(i))));
  }
  return found != 0;
}

template <class Entry>
bool gather_overlaps(const Table& table, std::int64_t block_bytes) {
  const std::int64_t length =
      std::min<std::int64_t>(block_bytes, std::numeric_limits<Entry>::max());
  return any_overlaps_previous<Entry>(table, [length](std::int64_t) { return length; });
}

template <class Entry>
bool segments_overlap(const Segments& segments) {
  const Entry* starts = segments.starts.entries<Entry>();
  return any_overlaps_previous<Entry>(
      segments.offsets, [starts](std::int64_t i) { return starts[i + 1] - starts[i]; });
}

bool neighbours_overlap(const Run& run) {
  for (const Axis& axis : run.axes) {
    if (axis.table == nullptr) continue;
    const auto test =
        axis.table->is_wide() ? gather_overlaps<std::int64_t> : gather_overlaps<std::int32_t>;
    if (test(*axis.table, first_block_bytes(run.leaf))) return true;
  }
  const Segments* segments = run.leaf.segments;
  if (segments == nullptr) return false;
  return segments->offsets.is_wide() ? segments_overlap<std::int64_t>(*segments)
                                     : segments_overlap<std::int32_t>(*segments);
}

bool run_proves_overlap(const Run& run) {
  if (loops_prove_overlap(run.nest()) || neighbours_overlap(run)) return true;
  return run.leaf.runs != nullptr && std::ranges::any_of(run.leaf.runs->items, run_proves_overlap);
}

}  // namespace

bool loops_prove_overlap(const Nest& nest) {
  const SortedLoops sorted(nest);
  const std::span<const Axis> loops = sorted.get();
  const std::int64_t block_bytes = first_block_bytes(nest.leaf);
  std::int64_t bytes = block_bytes;
  std::int64_t span = block_bytes;
  for (std::size_t i = 0; i < loops.size(); ++i) {
    const std::int64_t stride = loops[i].stride_bytes;
    if (stride < span &&
        std::ranges::any_of(
            loops.first(i),
            [&](const Axis& inner) { return lands_on(inner, stride, block_bytes); })) {
      return true;
    }
    bytes *= loops[i].count;
    span += (loops[i].count - 1) * stride;
    if (bytes > span) return true;
  }
  return false;
}

bool plan_proves_overlap(const Plan& plan) {
  const Nest nest = plan.root.nest();
  return block_count(nest) <= cheap_to_sort ? overlaps(nest) : run_proves_overlap(plan.root);
}

void require_sortable(std::int64_t blocks) {
  if (blocks <= max_table_entries) return;
  fail(ErrorCode::limit, "checked mode would have to sort ", blocks,
       " blocks to look for overlap; the limit is ", max_table_entries);
}

bool overlaps(const Nest& nest) {
  if (loops_prove_disjoint(nest)) return false;
  if (loops_prove_overlap(nest)) return true;
  const std::int64_t count = block_count(nest);
  require_sortable(count);
  std::vector<std::pair<std::int64_t, std::int64_t>> blocks;
  blocks.reserve(count);
  for_each_block(nest, 0, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
    blocks.emplace_back(offset, offset + length);
    return true;
  });
  std::ranges::sort(blocks);
  const auto reaches_next = [](const auto& a, const auto& b) { return a.second > b.first; };
  return std::ranges::adjacent_find(blocks, reaches_next) != blocks.end();
}

}  // namespace dtpack::detail
