#include "comm/exchange/region_set.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "comm/unbound_view.hpp"
#include "dtpack/constructors.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {

View Placed::at(const void* pointer, device::Location location, const Selection* indices) const {
  const std::uintptr_t base = reinterpret_cast<std::uintptr_t>(pointer) + offset_bytes;
  View view =
      ViewAccess::relocate(ViewAccess::rebase(layout, reinterpret_cast<void*>(base)), location);
  if (indices == nullptr) return view;
  const Selection& planned = *ViewAccess::selection(layout);
  return ViewAccess::with_selection(
      std::move(view), std::make_shared<const Selection>(part_of(
                           *indices, first_index, planned.indices.size(), planned.dimension)));
}

std::int64_t Placed::bytes() const {
  return wire ? elements_of(layout) * Type(*wire).size() : layout.size();
}

bool Placed::has_indices() const { return ViewAccess::selection(layout) != nullptr; }

bool Placed::can_join(const Placed& next) const {
  return array == next.array && wire == next.wire && !has_indices();
}

Placed joined(std::span<const Placed> parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<std::int64_t> offsets;
  std::vector<Type> types;
  for (const Placed& part : parts) {
    offsets.push_back(part.offset_bytes);
    types.push_back(part.layout.type());
  }
  const Type all = structure(std::vector<std::int64_t>(parts.size(), 1), offsets, std::move(types));
  return {.layout = unbound_view(all), .array = parts[0].array, .wire = parts[0].wire};
}

std::vector<PeerRegion> place_regions(const char* role, std::span<const Region> regions,
                                      int ranks) {
  std::vector<PeerRegion> placed;
  for (const Region& region : regions) {
    if (region.peer == no_peer) continue;
    if (region.peer < 0 || region.peer >= ranks) {
      fail(ErrorCode::invalid_argument, "Exchange: ", role, '[', &region - regions.data(),
           "] has peer ", region.peer, ", which is not one of ", ranks, " ranks");
    }
    if (region.layout.size() > 0)
      placed.push_back({region.peer, {unbound_view(region.layout), region.offset_bytes}});
  }
  return placed;
}

std::int64_t PeerRegions::bytes() const {
  std::int64_t sum = 0;
  for (const Placed& run : runs) sum = Checked{"Exchange"}.add(sum, run.bytes());
  return sum;
}

RegionSet::RegionSet(std::span<const PeerRegion> regions, std::size_t arrays) : arrays_(arrays) {
  const Checked checked{"Exchange"};
  std::map<int, std::vector<Placed>> by_peer;
  for (const auto& [peer, region] : regions) by_peer[peer].push_back(region);
  for (auto& [peer, placed] : by_peer) peers_.push_back({peer, std::move(placed)});
  for (PeerRegions& stream : peers_) {
    for (const Placed& region : stream.regions) {
      const auto [begin, end] = ViewAccess::bounds_at(region.layout, nullptr);
      const std::int64_t first = checked.add(region.offset_bytes, static_cast<std::int64_t>(begin));
      const std::int64_t past = checked.add(region.offset_bytes, static_cast<std::int64_t>(end));
      Array& array = arrays_[region.array];
      array.lowest = array.regions.empty() ? first : std::min(array.lowest, first);
      array.end = array.regions.empty() ? past : std::max(array.end, past);
      static_cast<void>(checked.subtract(array.end, array.lowest));
      array.regions.push_back(&region);
    }
    for (auto first = stream.regions.begin(); first != stream.regions.end();) {
      const auto past = std::find_if(first + 1, stream.regions.end(),
                                     [&](const Placed& next) { return !first->can_join(next); });
      stream.runs.push_back(joined({first, past}));
      first = past;
    }
  }
  if (arrays == 1)
    span_ = hindexed({arrays_[0].end - arrays_[0].lowest}, {arrays_[0].lowest}, byte);
}

const PeerRegions* RegionSet::find(int peer) const {
  const auto found = std::ranges::lower_bound(peers_, peer, {}, &PeerRegions::peer);
  return found != peers_.end() && found->peer == peer ? &*found : nullptr;
}

void RegionSet::convert(int peer, Basic wire) {
  PeerRegions& stream = *std::ranges::lower_bound(peers_, peer, {}, &PeerRegions::peer);
  for (auto* parts : {&stream.regions, &stream.runs}) {
    for (Placed& part : *parts) part.wire = wire;
  }
}

AddressRange RegionSet::bounds_at(std::size_t array, const void* pointer) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return {address + arrays_[array].lowest, address + arrays_[array].end};
}

std::vector<View> RegionSet::unbound_views_at(std::size_t array, std::uintptr_t address) const {
  std::vector<View> views;
  for (const Placed* region : arrays_[array].regions)
    views.push_back(region->at(reinterpret_cast<const void*>(address), {}));
  return views;
}

}  // namespace dtpack::detail
