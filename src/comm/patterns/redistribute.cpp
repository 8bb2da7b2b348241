#include <algorithm>
#include <map>
#include <string>

#include "base/require.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/patterns/box_regions.hpp"
#include "comm/refusal.hpp"
#include "dtpack/patterns.hpp"

namespace dtpack {
namespace detail {
namespace {

constexpr std::string_view redistribute_call = "redistribute";

std::string name_of_array(std::string_view array) {
  return array.empty() ? "the array" : "array '" + std::string(array) + '\'';
}

void state_boxes(BoxTable::Statement& statement, List<Box> boxes, bool is_held,
                 const RedistributeOptions& options) {
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    const Box& box = boxes[i];
    const auto refuse = [&](ErrorCode code, const auto&... parts) {
      fail(code, redistribute_call, ": the ", is_held ? "held" : "wanted", " box with origin ",
           describe_index(box.origin), " and shape ", describe_shape(box.view),
           box.array.empty() ? "" : ", of " + name_of_array(box.array) + ',', ' ', parts...);
    };
    const std::size_t dimensions = ViewAccess::dimensions(box.view).size();
    if (box.origin.size() != dimensions)
      refuse(ErrorCode::invalid_argument, "needs an origin of ", dimensions,
             dimensions == 1 ? " index" : " indices");
    if (box.view.size() == 0) continue;
    if (!options.periods.empty() && options.periods.size() != dimensions) {
      refuse(ErrorCode::invalid_argument, "has ", dimensions, " dimensions, but the periods are ",
             describe_index(options.periods));
    }
    if (!is_held && !box.view.writable()) refuse(ErrorCode::wrong_memory, "is read-only");
    const Selection* const indices = ViewAccess::selection(box.view);
    if (indices != nullptr && indices->count)
      refuse(ErrorCode::unsupported, "has a count of indices; mark those not in use with skip");
    for (std::size_t d = 0; d < dimensions; ++d)
      static_cast<void>(Checked{redistribute_call}.add(box.origin[d], length_of(box.view, d)));
    statement.add(box.view, box.origin, box.array, is_held, i);
  }
}

std::string name_of_box(const BoxRecord& box) {
  return "rank " + std::to_string(box.rank) + (box.is_held ? "'s held" : "'s wanted") + " box at " +
         describe_index(box.origin);
}

/// A few of the arrays' names, for a user who has misspelled one.
std::string held_arrays(std::span<const BoxRecord> boxes) {
  constexpr std::size_t most_names = 3;
  std::vector<std::string_view> names;
  std::string text;
  for (const BoxRecord& box : boxes) {
    if (!box.is_held || std::ranges::count(names, box.array) > 0) continue;
    if (names.size() == most_names) return text + ", ...";
    text += names.empty() ? "; the ranks hold " : ", ";
    text += box.array.empty() ? "an array without a name" : '\'' + std::string(box.array) + '\'';
    names.push_back(box.array);
  }
  return text;
}

void require_like_first(const BoxRecord& box, const BoxRecord& first, bool convert) {
  const auto refuse = [&](const auto& in_first, const auto& in_box, const char* advice) {
    fail(ErrorCode::mismatch, redistribute_call, ": ", name_of_array(box.array), " has ", in_first,
         " in ", name_of_box(first), ", but ", in_box, " in ", name_of_box(box), advice);
  };
  if (box.shape.size() != first.shape.size()) {
    refuse(std::to_string(first.shape.size()) + " dimensions", box.shape.size(), "");
  }
  if (can_serve(*first.element, *box.element, convert)) return;
  const char* advice = convert ? "; only float64, float32, float16 and bfloat16 convert" : "";
  if (can_serve(*first.element, *box.element, true)) advice = "; the convert option allows that";
  refuse(first.element->signature.text.get(), box.element->signature.text.get(), advice);
}

Pattern plan_redistribution(const BoxTable& table, List<Box> held, List<Box> wanted,
                            const RedistributeOptions& options) {
  const std::vector<BoxRecord> boxes = table.boxes();
  std::map<std::string_view, std::vector<const BoxRecord*>> arrays;
  for (const BoxRecord& box : boxes) arrays[box.array].push_back(&box);

  BoxMatcher matcher(table, options.op != Op::replace);
  std::vector<BoxTransfer> transfers;
  Bounds bounds;
  for (const auto& [array, members] : arrays) {
    for (const BoxRecord* box : members) {
      require_like_first(*box, *members[0], options.convert);
      bounds.clear();
      for (std::size_t d = 0; d < box->shape.size(); ++d)
        bounds.push_back({box->origin[d], box->origin[d] + box->shape[d]});
      matcher.add(*box, box->is_held, box->origin, bounds, options.periods);
    }
    if (const std::optional<BoxMatcher::Gap> gap = matcher.match(transfers)) {
      const bool is_held = std::ranges::any_of(members, &BoxRecord::is_held);
      fail(ErrorCode::out_of_range, redistribute_call, ": rank ", table.rank(), " wants element ",
           describe_index(gap->index), " of ", name_of_array(array), ", for its box at ",
           describe_index(gap->wanted->origin), ", but no rank holds ",
           is_held ? "it" : "any of that array" + held_arrays(boxes));
    }
  }
  PlannedArrays views;
  for (const Box& box : held) views.sources.push_back(box.view);
  for (const Box& box : wanted) views.destinations.push_back(box.view);
  return make_regions(table.rank(), std::move(transfers), std::move(views), options.op);
}

}  // namespace
}  // namespace detail

Exchange redistribute(const Comm& comm, List<Box> held, List<Box> wanted,
                      const RedistributeOptions& options) {
  using detail::redistribute_call;
  detail::CommBootstrap ranks(detail::CommAccess::state(comm), redistribute_call);
  const detail::BoxTable table(ranks, redistribute_call, [&](detail::BoxTable::Statement& own) {
    for (const std::int64_t period : options.periods)
      detail::require_non_negative(redistribute_call, "a period", period);
    const bool wraps = std::ranges::any_of(options.periods, [](auto period) { return period > 0; });
    own.settings = "op " + std::string(name(options.op)) + (options.convert ? ", convert" : "") +
                   " and " +
                   (wraps ? "periods " + detail::describe_index(options.periods) : "no periods");
    detail::state_boxes(own, held, true, options);
    detail::state_boxes(own, wanted, false, options);
  });
  return detail::ExchangeAccess::make(
      comm, [&] { return detail::plan_redistribution(table, held, wanted, options); },
      {.op = options.op,
       .max_scratch_bytes = options.max_scratch_bytes,
       .checked = options.checked,
       .convert = options.convert});
}

}  // namespace dtpack
