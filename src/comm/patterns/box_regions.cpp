#include "comm/patterns/box_regions.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "comm/exchange/proposals.hpp"
#include "comm/unbound_view.hpp"
#include "move/typing.hpp"
#include "view/indices.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

/// Unset if its two ends have one type.
std::optional<Basic> wire_type_of(const BoxTransfer& transfer) {
  const ElementType& held = *transfer.held->element;
  const ElementType& wanted = *transfer.wanted->element;
  if (held.signature == wanted.signature) return std::nullopt;
  return narrower(held.basic.value(), wanted.basic.value());  // NOLINT(*-unchecked-optional-access)
}

/// With the widest elements first in a stream, each is aligned there, and no chunk splits one.
auto place_in_stream(const BoxTransfer& transfer) {
  const Basic basic =
      wire_type_of(transfer).value_or(transfer.held->element->basic.value_or(Basic::byte));
  const std::int64_t bytes = Type(basic).size();
  return std::tuple(-(bytes & -bytes), transfer.wanted->index, transfer.held->index);
}

/// One end of a transfer. Its elements travel in the order in which they lie in the wanted box, so
/// that at most the pack transposes.
Placed region_of(const BoxTransfer& transfer, bool is_held, const View& box) {
  const std::vector<std::int64_t>& start = is_held ? transfer.held_start : transfer.wanted_start;
  const auto whole = ViewAccess::dimensions(box);
  const Selection* const indices = ViewAccess::selection(box);
  std::vector<ViewAccess::Dimension> dimensions;
  std::int64_t offset_bytes = 0;
  std::size_t indexed_dimension = 0;
  for (const std::size_t d : transfer.wanted->order) {
    if (indices != nullptr && indices->dimension == d) {
      indexed_dimension = dimensions.size();
      dimensions.push_back(whole[d]);
      continue;
    }
    offset_bytes += start[d] * whole[d].stride_bytes;
    if (transfer.shape[d] > 1) dimensions.push_back({transfer.shape[d], whole[d].stride_bytes});
  }
  Placed region{ViewAccess::make(reinterpret_cast<void*>(somewhere), ViewAccess::element(box),
                                 dimensions, {.memory = Memory::host}),
                offset_bytes, (is_held ? transfer.held : transfer.wanted)->index};
  if (indices != nullptr) {
    region.first_index = start[indices->dimension];
    const std::int64_t count = transfer.shape[indices->dimension];
    region.layout = ViewAccess::select(
        region.layout, part_of(*indices, region.first_index, count, indexed_dimension),
        region.layout.size() / indices->bound * count);
  }
  const std::optional<Basic> wire = wire_type_of(transfer);
  if (wire != ViewAccess::element(box).basic()) region.wire = wire;
  return region;
}

bool is_in_place(const BoxTransfer& transfer, const PlannedArrays& arrays) {
  const View& held = arrays.sources[transfer.held->index];
  const View& wanted = arrays.destinations[transfer.wanted->index];
  if (!intersects(ViewAccess::bounds(held), ViewAccess::bounds(wanted)) || wire_type_of(transfer))
    return false;
  const Placed from = region_of(transfer, true, held);
  const Placed to = region_of(transfer, false, wanted);
  return !from.has_indices() && !to.has_indices() &&
         is_same_view(from.at(held.data(), {}), to.at(wanted.data(), {}));
}

}  // namespace

bool can_serve(const ElementType& held, const ElementType& wanted, bool convert) {
  const auto converts = [](const ElementType& type) {
    return type.basic && is_convertible(*type.basic);
  };
  return held.signature == wanted.signature ||
         (convert && converts(held) && converts(wanted) && held.basic != wanted.basic &&
          held.basic_elements == wanted.basic_elements);
}

Pattern make_regions(int rank, std::vector<BoxTransfer> transfers, PlannedArrays arrays, Op op) {
  std::erase_if(transfers, [&](const BoxTransfer& transfer) {
    if (op != Op::replace || transfer.held->rank != transfer.wanted->rank ||
        !is_in_place(transfer, arrays))
      return false;
    arrays.in_place.push_back({transfer.held->index, transfer.wanted->index});
    return true;
  });
  std::ranges::stable_sort(transfers, {}, place_in_stream);
  Pattern pattern;
  for (const BoxTransfer& transfer : transfers) {
    if (transfer.held->rank == rank) {
      pattern.sends.push_back(
          {transfer.wanted->rank, region_of(transfer, true, arrays.sources[transfer.held->index])});
    }
    if (transfer.wanted->rank == rank) {
      pattern.receives.push_back(
          {transfer.held->rank,
           region_of(transfer, false, arrays.destinations[transfer.wanted->index])});
    }
  }
  pattern.arrays = std::move(arrays);
  return pattern;
}

}  // namespace dtpack::detail
