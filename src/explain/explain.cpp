// Asks each executor what it would choose, and puts the answers into words.
#include "dtpack/explain.hpp"

#include <ostream>
#include <set>

#include "device/lattice.hpp"
#include "device/permute_plan.hpp"
#include "explain/plan_text.hpp"
#include "host/strategies.hpp"
#include "inspect/repetition.hpp"
#include "view/view_access.hpp"

namespace dtpack {
namespace {

using detail::Nest;
using detail::ViewAccess;

std::string_view name(host::Strategy strategy) {
  switch (strategy) {
    case host::Strategy::lines:
      return "lines along the innermost axis";
    case host::Strategy::tiles:
      return "transposed tiles";
    case host::Strategy::fields:
      return "fields, in batches of elements";
    case host::Strategy::segments:
      break;
  }
  return "segments from a table";
}

std::string_view name(Memory memory) {
  return memory == Memory::host ? "host" : memory == Memory::pinned ? "pinned" : "device";
}

/// For axes over a block or segments.
std::string_view host_strategy_of_run(const Nest& nest) {
  if (nest.is_dense()) return "one copy";
  const std::int64_t outer_count = nest.axes.empty() ? 1 : nest.axes[0].count;
  return name(host::choose_strategy(nest, outer_count, host::default_tuning).strategy);
}

std::string host_strategy(const Nest& nest) {
  if (nest.leaf.runs == nullptr) return std::string(host_strategy_of_run(nest));
  std::string text = "run by run";
  std::set<std::string_view> seen;
  for (const detail::Run& run : nest.leaf.runs->items) {
    const std::string_view strategy = host_strategy_of_run(run.nest());
    if (seen.insert(strategy).second) text.append(seen.size() == 1 ? ": " : "; ").append(strategy);
  }
  return text;
}

/// For a pack into an aligned buffer.
std::string device_strategy(const Nest& nest, const View& view) {
  const device::Tuning& tuning = device::default_tuning;
  const detail::MoveItem item{
      {ViewAccess::address(view, 0), nest, &detail::node_of(ViewAccess::element(view)),
       ViewAccess::selection(view)},
      Basic::byte,
      0,
      0};
  const detail::OneItem items(item);
  const detail::ItemMove move{items, {0, {}, nullptr, nullptr}, true, {}, 0, nest.bytes};
  const device::Pairing pairing(move, item, tuning);
  const std::string words =
      std::to_string(1 << device::word_of(pairing).value_or(device::Word{}).tick_shift) +
      "-byte words";
  if (device::plan_permute(pairing, tuning))
    return "permute kernel, shared-memory tiles of " + words;
  const auto width = [](bool is_wide) { return is_wide ? ", 64-bit positions" : ""; };
  if (const std::optional<device::Word> word = device::direct_word(pairing, tuning))
    return "direct kernel, " + words + width(word->is_wide);
  const std::string way = device::lattice_of(pairing, tuning) ? "shared-memory tiles of " + words
                          : pairing.item.map.has_parts        ? "with a word size for each part"
                          : device::realigns(pairing, 8)      ? "realigned into vectors"
                                                              : words;
  return "list kernel, " + way + width(device::is_wide_in_list(pairing, tuning));
}

std::int64_t table_bytes(const detail::Plan& plan) {
  std::size_t bytes = 0;
  for (const auto& table : plan.gathers) bytes += table->storage().size();
  for (const auto& segments : plan.segments) {
    bytes += segments->offsets.storage().size() + segments->starts.storage().size() +
             segments->order.size();
  }
  for (const auto& runs : plan.runs) {
    bytes += runs->starts.storage().size();
    for (const detail::Run& run : runs->items)
      bytes += sizeof run + std::span(run.axes).size_bytes();
  }
  return static_cast<std::int64_t>(bytes);
}

/// Starts a line with `label`, and lines up all of `value` to the right of it.
void add_row(std::string& text, std::string_view label, std::string_view value) {
  constexpr std::size_t label_width = 13;
  if (!text.empty()) text += '\n';
  text.append(label).append(label_width - label.size(), ' ');
  for (const char letter : value) {
    text += letter;
    if (letter == '\n') text.append(label_width, ' ');
  }
}

}  // namespace

Explanation explain(const View& view) {
  Explanation explanation;
  if (view.size() == 0) {
    explanation.plan = "empty";
    explanation.host_strategy = explanation.device_strategy = "nothing to move";
    return explanation;
  }
  const detail::ViewLayout layout(view);
  explanation.plan = plan_text(layout.nest());
  explanation.host_strategy = host_strategy(layout.nest());
  explanation.device_strategy = device_strategy(layout.nest(), view);
  explanation.table_bytes = table_bytes(plan_of(detail::node_of(ViewAccess::element(view))));
  return explanation;
}

Explanation explain(const Type& type, std::int64_t count) {
  detail::require_repeatable("explain", "count", type, count);
  alignas(kernels::vector_bytes) const std::byte never_read{};
  return explain(View(&never_read, type, count, {.memory = Memory::host}));
}

std::string Explanation::to_string() const {
  std::string text;
  add_row(text, "plan", plan);
  add_row(text, "host", host_strategy);
  add_row(text, "device", device_strategy);
  add_row(text, "tables", table_bytes == 0 ? "none" : std::to_string(table_bytes) + " bytes");
  if (!route.empty()) add_row(text, "route", route);
  const std::string staging =
      std::to_string(staging_bytes).append(" bytes of ").append(name(staging_memory)) + " memory";
  add_row(text, "staging", staging_bytes == 0 ? "none" : staging);
  if (!shared_memory.empty()) add_row(text, "sharing", shared_memory);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  return out << explanation.to_string();
}

}  // namespace dtpack
