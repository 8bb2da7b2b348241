#include "plan/table_store.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "plan/compile.hpp"

namespace dtpack::detail {
namespace {

/// A counting sort of each group by length. Long segments keep their order,
/// since they gain more from sequential access than from a predicted branch.
template <class Entry>
std::vector<std::uint8_t> order_by_length(std::span<const Entry> starts) {
  constexpr Entry long_segment = 64;
  std::vector<std::uint8_t> order(starts.size() - 1);
  for (std::size_t first = 0; first < order.size(); first += Segments::group_size) {
    const std::size_t count = std::min<std::size_t>(Segments::group_size, order.size() - first);
    std::array<std::uint8_t, Segments::group_size> length_class{};
    for (std::size_t i = 0; i < count; ++i) {
      length_class[i] = static_cast<std::uint8_t>(
          std::min<Entry>(starts[first + i + 1] - starts[first + i], long_segment));
    }
    std::array<int, long_segment + 1> next{};
    for (std::size_t i = 0; i < count; ++i) ++next[length_class[i]];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    std::uint8_t* const group = &order[first];
    for (std::size_t i = 0; i < count; ++i)
      group[next[length_class[i]]++] = static_cast<std::uint8_t>(i);
  }
  return order;
}

template <class Entry>
std::vector<std::uint64_t> mask_of(const Segments& segments) {
  const std::span offsets(segments.offsets.entries<Entry>(), segments.count());
  const auto* const starts = segments.starts.entries<Entry>();
  // Further apart, a vector holds too few segments to beat moving each by itself.
  constexpr std::int64_t max_mean_distance = 32;
  const auto end_of = [&](std::size_t i) {
    return std::int64_t{offsets[i]} + (starts[i + 1] - starts[i]);
  };
  const std::int64_t span = end_of(offsets.size() - 1);
  if (span > std::ssize(offsets) * max_mean_distance) return {};
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < end_of(i - 1)) return {};
  }
  // Marks where segments begin and end. A byte is in one if an odd number of marks lead up to it.
  std::vector<std::uint64_t> mask(span / 64 + 1);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    for (const std::uint64_t at : {std::int64_t{offsets[i]}, end_of(i)})
      mask[at / 64] ^= std::uint64_t{1} << at % 64;
  }
  std::uint64_t inside = 0;
  for (std::uint64_t& word : mask) {
    for (int shift = 1; shift < 64; shift *= 2) word ^= word << shift;
    word ^= inside;
    inside = -(word >> 63);
  }
  return mask;
}

void collect_tables(const Run& run, std::unordered_set<const void*>& used) {
  for (const Axis& axis : run.axes) used.insert(axis.table);
  used.insert({run.leaf.segments, run.leaf.runs});
  if (run.leaf.runs == nullptr) return;
  for (const Run& item : run.leaf.runs->items) collect_tables(item, used);
}

}  // namespace

void TableStore::require_room(std::int64_t count, std::int64_t entries_each) const {
  if (count <= (max_table_entries - entries_) / entries_each) return;
  fail(ErrorCode::limit, "the type's irregular parts unroll to more than ", max_table_entries,
       " plan table entries");
}

void TableStore::take_room(std::int64_t count, std::int64_t entries_each) {
  require_room(count, entries_each);
  entries_ += count * entries_each;
}

Axis TableStore::gather(CompactList offsets) {
  take_room(offsets.size());
  const auto& table = plan_.gathers.emplace_back(std::make_unique<const Table>(std::move(offsets)));
  return {table->size(), 0, table.get()};
}

Run TableStore::segments(CompactList offsets, CompactList starts) {
  take_room(offsets.size());
  if (starts.is_wide()) offsets.widen();
  if (offsets.is_wide()) starts.widen();
  const std::int64_t bytes = starts[offsets.size()];
  auto order = starts.visit([](auto entries) { return order_by_length(entries); });
  Segments segments{Table(std::move(offsets)), Table(std::move(starts)), std::move(order)};
  segments.mask = segments.offsets.is_wide() ? mask_of<std::int64_t>(segments)
                                             : mask_of<std::int32_t>(segments);
  plan_.segments.push_back(std::make_unique<const Segments>(std::move(segments)));
  return {.bytes = bytes, .leaf = {.bytes = bytes, .segments = plan_.segments.back().get()}};
}

Run TableStore::runs(std::vector<Run> items) {
  take_room(std::ssize(items), entries_per_run);
  const std::int64_t first_offset = items.front().offset;
  std::vector<std::int64_t> starts{0};
  std::int64_t blocks = 0;
  std::uint64_t bits = 0;
  std::uint32_t max_rank = 0;
  for (Run& item : items) {
    item.offset -= first_offset;
    starts.push_back(starts.back() + item.bytes);
    blocks += block_count(item.nest());
    bits |= item.offset | alignment_bits(item.nest());
    max_rank = std::max(max_rank, static_cast<std::uint32_t>(item.axes.size()));
  }
  plan_.runs.push_back(std::make_unique<const Runs>(
      Runs{std::move(items), Table(CompactList(starts)), blocks, bits, max_rank}));
  return {.offset = first_offset,
          .bytes = starts.back(),
          .leaf = {.bytes = starts.back(), .runs = plan_.runs.back().get()}};
}

Plan TableStore::finish(Run root) && {
  if (plan_.has_tables()) {
    std::unordered_set<const void*> used;
    collect_tables(root, used);
    const auto is_unused = [&](const auto& table) { return !used.contains(table.get()); };
    std::erase_if(plan_.gathers, is_unused);
    std::erase_if(plan_.segments, is_unused);
    std::erase_if(plan_.runs, is_unused);
  }
  plan_.root = std::move(root);
  return std::move(plan_);
}

}  // namespace dtpack::detail
