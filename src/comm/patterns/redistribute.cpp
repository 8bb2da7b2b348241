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
      fail(code, redistribute_call, ": the ", is_held ? "held" : "wanted", " box of ",
           name_of_array(box.array), " at ", describe_index(box.origin), ", of shape ",
           describe_shape(box.view), ", ", parts...);
    };
    const std::size_t dimensions = ViewAccess::dimensions(box.view).size();
    if (box.origin.size() != dimensions)
      refuse(ErrorCode::invalid_argument, "needs an origin of ", dimensions, " indices");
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

void require_like_first(const BoxRecord& box, const BoxRecord& first, bool convert) {
  const auto refuse = [&](const auto& in_first, const auto& in_box, const char* advice) {
    fail(ErrorCode::mismatch, redistribute_call, ": ", name_of_array(box.array), " has ", in_first,
         " in rank ", first.rank, "'s box at ", describe_index(first.origin), ", but ", in_box,
         " in rank ", box.rank, "'s at ", describe_index(box.origin), advice);
  };
  if (box.shape.size() != first.shape.size()) {
    refuse(std::to_string(first.shape.size()) + " dimensions", box.shape.size(), "");
  }
  if (can_serve(*first.element, *box.element, convert)) return;
  refuse(first.element->signature.text.get(), box.element->signature.text.get(),
         can_serve(*first.element, *box.element, true) ? "; the convert option allows that" : "");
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
           is_held ? "it" : "any of that array");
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
