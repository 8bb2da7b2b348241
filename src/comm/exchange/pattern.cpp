#include "comm/exchange/pattern.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/placement.hpp"
#include "comm/signature_hash.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

void require_like_planned(const char* role, Views views, Views planned) {
  if (views.size() != planned.size()) {
    fail(ErrorCode::invalid_argument, "Exchange: it was planned for ", planned.size(), ' ', role,
         "s, but was given ", views.size());
  }
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (const char* const difference = difference_between(views[i], planned[i])) {
      fail(ErrorCode::invalid_argument, "Exchange: ", role, ' ', i, ", of shape ",
           describe_shape(views[i]), ", differs in its ", difference, " from the one of shape ",
           describe_shape(planned[i]), " that was planned for");
    }
    if (views[i].size() > 0) require_whole_view("Exchange", views[i]);
  }
}

std::uintptr_t distance_between(const View& source, const View& destination) {
  return ViewAccess::address(destination, 0) - ViewAccess::address(source, 0);
}

}  // namespace

const char* difference_between(const View& view, const View& planned) {
  if (view.size() == 0 && planned.size() == 0) return nullptr;
  const auto own = ViewAccess::dimensions(view);
  const auto other = ViewAccess::dimensions(planned);
  const Selection* indices = ViewAccess::selection(view);
  const Selection* planned_indices = ViewAccess::selection(planned);
  using Dimension = ViewAccess::Dimension;
  if (!std::ranges::equal(own, other, {}, &Dimension::count, &Dimension::count)) return "shape";
  const Type& element = ViewAccess::element(view);
  const Type& planned_element = ViewAccess::element(planned);
  if (&node_of(element) != &node_of(planned_element) &&
      (element.to_string() != planned_element.to_string() ||
       hash_signature({&view, 1}) != hash_signature({&planned, 1})))
    return "type";
  const auto same_step = [](Dimension a, Dimension b) {
    return a.count == 1 || a.stride_bytes == b.stride_bytes;
  };
  if (!std::ranges::equal(own, other, same_step)) return "strides";
  if ((indices == nullptr) != (planned_indices == nullptr) || view.size() != planned.size() ||
      (indices != nullptr && indices->dimension != planned_indices->dimension))
    return "run-time indices";
  const bool is_on_gpu = is_device_memory(view.memory()) || is_device_memory(planned.memory());
  return is_on_gpu && view.memory() != planned.memory() ? "kind of memory" : nullptr;
}

void PlannedArrays::require_fit(Views other_sources, Views other_destinations, Op op) const {
  require_like_planned("source", other_sources, sources);
  require_like_planned("destination", other_destinations, destinations);
  for (const View& view : other_destinations)
    if (view.size() > 0) require_writable("Exchange", view);
  if (op != Op::replace) require_neutral_padding("Exchange", other_sources, op);
  if (are_fields) {
    if (!std::ranges::equal(other_sources, other_destinations, {}, &View::data, &View::data)) {
      fail(ErrorCode::invalid_argument,
           "Exchange: a halo runs within its fields, so it takes one list of them");
    }
    for (const View& field : other_destinations) require_destination("Exchange", field);
    require_separate_destinations("Exchange", other_destinations);
  }
  for (const auto [source, destination] : in_place) {
    if (distance_between(other_sources[source], other_destinations[destination]) ==
        distance_between(sources[source], destinations[destination]))
      continue;
    fail(ErrorCode::invalid_argument, "Exchange: it was planned in place, so held box ", source,
         " and wanted box ", destination, " must be the same parts of one array again");
  }
}

bool PlannedArrays::has_indices() const {
  const auto is_indexed = [](const View& view) { return ViewAccess::selection(view) != nullptr; };
  return std::ranges::any_of(sources, is_indexed) || std::ranges::any_of(destinations, is_indexed);
}

Pattern Pattern::reversed() const {
  const Pattern& forward = without_sweeps ? *without_sweeps : *this;
  Pattern back{forward.receives, forward.sends, arrays};
  if (!back.arrays) return back;
  back.arrays->sources.swap(back.arrays->destinations);
  for (auto& [source, destination] : back.arrays->in_place) std::swap(source, destination);
  return back;
}

}  // namespace dtpack::detail
