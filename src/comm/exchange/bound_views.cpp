#include "comm/exchange/bound_views.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "comm/tuning.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

using Phase = BoundViews::Phase;
constexpr std::array phases{Phase::before, Phase::beside, Phase::after};

View view_in(const ArraysOfRun& arrays, std::size_t first_of_field, const Placed& part,
             device::Location location) {
  return part.at(arrays.pointers[first_of_field + part.array], location,
                 arrays.views.empty() ? nullptr : ViewAccess::selection(arrays.views[part.array]));
}

void make_peer_data(std::vector<PeerData>& peers, const std::vector<ExchangePlan::Link>& links,
                    const ArraysOfRun& arrays, std::size_t arrays_in_field,
                    device::Location location, Op op) {
  peers.resize(links.size());
  for (std::size_t i = 0; i < links.size(); ++i) {
    const PeerRegions& regions = *links[i].regions;
    std::vector<View> views = std::move(peers[i].views);
    views.clear();
    peers[i] = {regions.peer, std::move(views), links[i].chunking, {.op = op}, links[i].route};
    PeerData& data = peers[i];
    // With an op the regions may overlap, so they are not one layout.
    const std::vector<Placed>& parts = op == Op::replace ? regions.runs : regions.regions;
    const bool converts =
        std::ranges::any_of(parts, [](const Placed& part) { return part.wire.has_value(); });
    for (std::size_t first = 0; first < arrays.pointers.size(); first += arrays_in_field) {
      for (const Placed& part : parts) {
        data.views.push_back(view_in(arrays, first, part, location));
        if (converts) data.wire_types.push_back(part.wire);
      }
    }
    data.fragments = links[i].fragments;
    data.may_share = links[i].fragments.has_value();
    // Even if they were one allocation now, the same addresses might be two at a later start.
    if (regions.regions.size() > 1 && location.memory == Memory::device) data.route = Route::packed;
  }
}

}  // namespace

void BoundViews::place(ArraysOfRun sources, ArraysOfRun destinations, device::Location location) {
  for (std::vector<Move>& moves : moves_) moves.clear();
  read_.clear();
  written_.clear();
  const std::size_t sources_in_field = plan_.outward.arrays();
  const std::size_t destinations_in_field = plan_.inward.arrays();
  for (const Phase phase : phases) {
    for (int field = 0; field < plan_.options.fields; ++field) {
      for (const auto& [from, to] : own_moves(phase)) {
        read_.push_back(view_in(sources, field * sources_in_field, from, location));
        written_.push_back(view_in(destinations, field * destinations_in_field, to, location));
      }
    }
  }
  make_peer_data(pipeline_.sends(), plan_.sends, sources, sources_in_field, location, Op::replace);
  make_peer_data(pipeline_.receives(), plan_.receives, destinations, destinations_in_field,
                 location, plan_.options.op);
  for (const PeerData& data : pipeline_.sends())
    read_.insert(read_.end(), data.views.begin(), data.views.end());
  for (const PeerData& data : pipeline_.receives())
    written_.insert(written_.end(), data.views.begin(), data.views.end());
}

void BoundViews::place_nothing(const ExchangePlan& plan, Pipeline& pipeline) {
  make_peer_data(pipeline.sends(), plan.sends, {}, 1, {}, Op::replace);
  make_peer_data(pipeline.receives(), plan.receives, {}, 1, {}, Op::replace);
}

void BoundViews::check(const Placement& placement) {
  constexpr std::string_view call = "Exchange";
  for (const View& view : read_) check_source(call, view, placement);
  for (const View& view : written_) {
    ViewAccess::selection(view) != nullptr ? check_destination(call, view, placement)
                                           : check_source(call, view, placement);
  }
  if (plan_.has_indices) require_different_slices(placement);
  const MoveOptions options{.stream = placement.kernels().value_or(Stream()),
                            .convert = plan_.options.convert};
  std::size_t i = 0;
  for (const Phase phase : phases) {
    for (const std::size_t end = i + own_moves(phase).size() * plan_.options.fields; i < end; ++i) {
      Move move = check_copy(call, read_[i], written_[i], plan_.options.op, options);
      // Where that depended on indices, their values have been compared.
      move.reads_first = false;
      moves_.at(static_cast<std::size_t>(phase)).push_back(move);
    }
  }
}

// Reading the sources first would take scratch of their size, so the indices decide.
void BoundViews::require_different_slices(const Placement& placement) const {
  if (overlap_between(read_, written_) == Overlap::none) return;
  placement.require_no_capture("Exchange",
                               "the host must read the indices to see that no slice is both sent "
                               "and received; use two arrays");
  // The layers of a cache usually share their indices, and each fetch from a GPU is a wait.
  std::map<std::tuple<const void*, std::int64_t, std::int64_t, Basic, std::optional<std::int64_t>,
                      std::int64_t>,
           std::vector<std::int64_t>>
      fetched;
  const auto fixed = [&](std::vector<View> views) {
    for (View& view : views) {
      const Selection* const given = ViewAccess::selection(view);
      if (given == nullptr) continue;
      const auto [found, is_new] = fetched.try_emplace(
          {given->indices.entries<void>(), given->indices.size(), given->index_stride_bytes,
           given->index_type, given->skip, given->bound});
      if (is_new) found->second = sorted_indices("Exchange", *given, placement.kernels());
      view = with_fixed_indices(view, found->second);
    }
    return views;
  };
  require_sources_unwritten("Exchange", fixed(read_), fixed(written_));
}

const OwnMoves& BoundViews::own_moves(Phase phase) const {
  if (phase == Phase::beside) return plan_.own_moves;
  return phase == Phase::before ? plan_.pattern.before_transfers : plan_.pattern.after_transfers;
}

void BoundViews::move_own(Phase phase, const Placement& placement) {
  for (Move& move : moves_.at(static_cast<std::size_t>(phase))) {
    move.placement = placement;
    const View& source = *move.views.only();
    const std::int64_t scalar_bytes = ViewAccess::scalar_bytes(source);
    const bool is_large_tensor =
        scalar_bytes > 0 && source.size() > tuning::small_own_tensor_elements * scalar_bytes;
    if (is_large_tensor ||
        !try_copy(source, *move.destination, plan_.options.op, {.disjoint = true}))
      run(move);
  }
}

}  // namespace dtpack::detail
