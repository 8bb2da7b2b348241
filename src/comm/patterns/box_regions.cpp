#include "comm/patterns/box_regions.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "comm/exchange/proposals.hpp"
#include "comm/tuning.hpp"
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
  return std::tuple(transfer.held->rank, transfer.wanted->rank, -(bytes & -bytes),
                    transfer.wanted->index, transfer.held->index);
}

/// A message's chunks hold few whole rows of a large transpose, so its pack would use little of
/// each cache line. Its rows therefore travel in strips of this many elements; 0 for other
/// transfers.
std::int64_t strip_length(const BoxTransfer& transfer) {
  const BoxRecord& held = *transfer.held;
  const BoxRecord& wanted = *transfer.wanted;
  if (held.rank == wanted.rank || held.is_indexed || wanted.is_indexed || held.order.empty() ||
      held.order.back() == wanted.order.back())
    return 0;
  const std::int64_t length = tuning::strip_bytes / held.element->signature.bytes;
  return transfer.shape[wanted.order.back()] >= 2 * length ? length : 0;
}

/// Makes what is left after a transfer's last whole strip a transfer of its own.
void cut_to_whole_strips(std::vector<BoxTransfer>& transfers) {
  for (std::size_t i = 0, count = transfers.size(); i < count; ++i) {
    const std::int64_t length = strip_length(transfers[i]);
    if (length == 0) continue;
    BoxTransfer rest = transfers[i];
    const std::size_t d = rest.wanted->order.back();
    rest.shape[d] %= length;
    if (rest.shape[d] == 0) continue;
    const std::int64_t whole = transfers[i].shape[d] -= rest.shape[d];
    rest.held_start[d] += whole;
    rest.wanted_start[d] += whole;
    transfers.push_back(std::move(rest));
  }
}

/// A transfer, and perhaps its twin: the same shape further along one dimension, such as the
/// opposite face. The two move together, since one's rows often share cache lines with the other's.
struct Twins {
  const BoxTransfer* first;
  const BoxTransfer* second = nullptr;
  std::size_t dimension = 0;
};

/// Twins share no element at either end, so that the plan can be reversed. The choice depends only
/// on what both ends know.
std::optional<std::size_t> twin_dimension(const BoxTransfer& a, const BoxTransfer& b) {
  if (a.held != b.held || a.wanted != b.wanted || a.shape != b.shape || a.held->is_indexed ||
      a.wanted->is_indexed || strip_length(a) > 0)
    return std::nullopt;
  std::optional<std::size_t> found;
  for (std::size_t d = 0; d < a.shape.size(); ++d) {
    const std::int64_t held_step = std::abs(b.held_start[d] - a.held_start[d]);
    const std::int64_t wanted_step = std::abs(b.wanted_start[d] - a.wanted_start[d]);
    if (held_step == 0 && wanted_step == 0) continue;
    if (found || std::min(held_step, wanted_step) < a.shape[d]) return std::nullopt;
    found = d;
  }
  return found;
}

/// Puts the transfers in their streams' order, in which twins are neighbours, and pairs those.
std::vector<Twins> pair_up(std::vector<BoxTransfer>& transfers) {
  std::ranges::stable_sort(transfers, [](const BoxTransfer& a, const BoxTransfer& b) {
    if (place_in_stream(a) != place_in_stream(b)) return place_in_stream(a) < place_in_stream(b);
    if (a.shape != b.shape) return a.shape > b.shape;
    for (const std::size_t d : a.wanted->order)
      if (a.wanted_start[d] != b.wanted_start[d]) return a.wanted_start[d] < b.wanted_start[d];
    return false;
  });
  std::vector<Twins> all;
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const std::optional<std::size_t> dimension =
        i + 1 < transfers.size() ? twin_dimension(transfers[i], transfers[i + 1]) : std::nullopt;
    all.push_back({&transfers[i], dimension ? &transfers[i + 1] : nullptr, dimension.value_or(0)});
    if (dimension) ++i;
  }
  return all;
}

/// The dimensions in the order in which the elements travel. It is the wanted box's, so that at
/// most the pack transposes. If that box's lines are long, the held box's fastest dimension comes
/// just before them, since a chunk might otherwise hold only a sliver of each tile.
std::vector<std::int64_t> stream_order(const BoxTransfer& transfer) {
  std::vector<std::int64_t> order(transfer.wanted->order.begin(), transfer.wanted->order.end());
  if (order.size() < 3 || transfer.held->rank == transfer.wanted->rank) return order;
  const std::int64_t line_bytes =
      transfer.shape[order.back()] * transfer.wanted->element->signature.bytes;
  const auto fastest = std::ranges::find(order, transfer.held->order.back());
  if (fastest != order.end() - 1 && line_bytes >= tuning::tile_line_bytes)
    std::rotate(fastest, fastest + 1, order.end() - 1);
  return order;
}

/// One end of a transfer.
Placed region_of(const Twins& twins, bool is_held, const View& box) {
  const BoxTransfer& transfer = *twins.first;
  const auto its_start = is_held ? &BoxTransfer::held_start : &BoxTransfer::wanted_start;
  const std::vector<std::int64_t>& start = transfer.*its_start;
  const auto whole = ViewAccess::dimensions(box);
  const Selection* const indices = ViewAccess::selection(box);
  std::vector<ViewAccess::Dimension> dimensions;
  std::int64_t offset_bytes = 0;
  std::size_t indexed_dimension = 0;
  for (const std::size_t d : stream_order(transfer)) {
    if (indices != nullptr && indices->dimension == d) {
      indexed_dimension = dimensions.size();
      dimensions.push_back(whole[d]);
      continue;
    }
    if (twins.second != nullptr && twins.dimension == d) {
      const std::int64_t step = (twins.second->*its_start)[d] - start[d];
      dimensions.push_back({2, step * whole[d].stride_bytes});
    }
    offset_bytes += start[d] * whole[d].stride_bytes;
    if (transfer.shape[d] > 1) dimensions.push_back({transfer.shape[d], whole[d].stride_bytes});
  }
  if (const std::int64_t length = strip_length(transfer)) {
    const auto [count, stride_bytes] = dimensions.back();
    dimensions.back().count = length;
    dimensions.insert(dimensions.begin(), {count / length, length * stride_bytes});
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
  const Placed from = region_of({&transfer}, true, held);
  const Placed to = region_of({&transfer}, false, wanted);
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
  cut_to_whole_strips(transfers);
  Pattern pattern;
  for (const Twins& twins : pair_up(transfers)) {
    const BoxTransfer& transfer = *twins.first;
    if (transfer.held->rank == rank) {
      pattern.sends.push_back(
          {transfer.wanted->rank, region_of(twins, true, arrays.sources[transfer.held->index])});
    }
    if (transfer.wanted->rank == rank) {
      pattern.receives.push_back(
          {transfer.held->rank,
           region_of(twins, false, arrays.destinations[transfer.wanted->index])});
    }
  }
  pattern.arrays = std::move(arrays);
  return pattern;
}

OwnMoves make_own_moves(std::vector<BoxTransfer> transfers, Views fields) {
  OwnMoves moves;
  for (const Twins& twins : pair_up(transfers)) {
    const View& field = fields[twins.first->held->index];
    moves.emplace_back(region_of(twins, true, field), region_of(twins, false, field));
  }
  return moves;
}

}  // namespace dtpack::detail
