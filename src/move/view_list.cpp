#include "move/view_list.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "host/transfer.hpp"
#include "move/placement.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

bool are_of_a_kind(const View& a, const View& b) {
  return ViewAccess::element(a).basic() == ViewAccess::element(b).basic() &&
         a.memory() == b.memory() && a.writable() == b.writable() &&
         ViewAccess::location(a).device == ViewAccess::location(b).device;
}

void summarize(std::string_view call, PreparedViews& list) {
  std::vector<const View*> seen;
  for (std::size_t i = 0; i < list.views.size(); ++i) {
    const View& view = list.views[i];
    if (view.size() == 0) continue;
    const AddressRange own = ViewAccess::bounds(view);
    if (list.bytes == 0) {
      list.bounds = own;
      list.type = ViewAccess::element(view).basic();
    }
    list.bounds = {std::min(list.bounds.begin, own.begin), std::max(list.bounds.end, own.end)};
    if (list.type != ViewAccess::element(view).basic()) list.type.reset();
    list.bytes = Checked{call}.add(list.bytes, view.size());
    list.elements += elements_of(view);
    list.are_writable = list.are_writable && view.writable();
    if (ViewAccess::selection(view) != nullptr) {
      list.has_indices = true;
    } else if (std::ranges::any_of(seen,
                                   [&](const View* kind) { return are_of_a_kind(*kind, view); })) {
      continue;
    } else {
      seen.push_back(&view);
    }
    list.kinds.push_back(i);
  }
}

void keep_items(PreparedViews& list) {
  list.items.reserve(list.views.size());
  std::vector<std::size_t> ends;
  ViewList(list.views).for_each([&](const MoveItem& item) {
    list.items.push_back(item);
    list.axes.insert(list.axes.end(), item.operand.nest.axes.begin(), item.operand.nest.axes.end());
    ends.push_back(list.axes.size());
  });
  for (std::size_t i = 0; i < ends.size(); ++i) {
    std::span<const Axis>& axes = list.items[i].operand.nest.axes;
    axes = std::span(list.axes).first(ends[i]).last(axes.size());
  }
}

void look_for_overlap(PreparedViews& list) {
  try {
    list.none_overlaps_itself = std::ranges::all_of(
        list.views, [](const View& view) { return self_overlap(view) == Overlap::none; });
    list.are_separate = list.none_overlaps_itself && overlap_among(list.views) == Overlap::none &&
                        !holds_indices(list.views, list.views);
  } catch (const Error& error) {
    // Views that are too large to test may still be sources.
    if (error.code() != ErrorCode::limit) throw;
  }
}

}  // namespace

PreparedViews::PreparedViews(std::string_view call, std::span<const View> given)
    : views(given.begin(), given.end()) {
  summarize(call, *this);
  const auto is_pageable = [&](std::size_t i) { return views[i].memory() == Memory::host; };
  // With a stream, so that pinned memory is prepared for kernels too.
  PlacementFinder finder(call, Stream(nullptr));
  for (const std::size_t i : kinds) finder.add("layout", views[i]);
  const Placement placement = std::ranges::any_of(kinds, is_pageable) ? Placement() : finder.find();
  const device::DeviceGuard guard = placement.enter();
  for (const View& view : views) prepare(view);
  keep_items(*this);
  look_for_overlap(*this);
  if (placement.gpu) stored = device::store_items(ViewList(*this));
  if (has_indices || !std::ranges::all_of(kinds, is_pageable)) return;
  routines.reserve(items.size());
  for (const MoveItem& item : items) routines.emplace_back(item.operand.nest);
}

std::int64_t ViewList::bytes(std::string_view call) const {
  if (prepared_ != nullptr) return prepared_->bytes;
  std::int64_t total = 0;
  for (const View& view : views_) total = Checked{call}.add(total, view.size());
  return total;
}

std::int64_t ViewList::elements() const {
  if (prepared_ != nullptr) return prepared_->elements;
  std::int64_t total = 0;
  for (const View& view : views_) total += elements_of(view);
  return total;
}

// Views that have moved by the same distance are still apart, so only the others' bounds matter.
bool ViewList::pointers_keep_apart() const {
  std::size_t alike = 1;
  while (alike < views_.size() && shift(alike) == shift(0)) ++alike;
  if (alike == views_.size() && prepared_->are_separate && !prepared_->has_indices) return true;

  struct Moved {
    AddressRange bounds;
    std::uintptr_t shift;
  };
  std::array<std::byte, 16384> stack;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<Moved> all(&arena);
  all.reserve(views_.size() * (prepared_->has_indices ? 3 : 1));
  for (std::size_t i = 0; i < views_.size(); ++i) {
    if (views_[i].size() == 0) continue;
    all.push_back({bounds(i), shift(i)});
    const Selection* selection = ViewAccess::selection(views_[i]);
    if (selection == nullptr) continue;
    for (const AddressRange read : index_bounds(*selection)) all.push_back({read, 0});
  }
  const auto begin = [](const Moved& moved) { return moved.bounds.begin; };
  if (!std::ranges::is_sorted(all, {}, begin)) std::ranges::sort(all, {}, begin);
  Moved group{};
  for (const Moved& next : all) {
    if (next.bounds.begin >= group.bounds.end) {
      group = next;
    } else if (next.shift != group.shift || !prepared_->are_separate) {
      return false;
    }
    group.bounds.end = std::max(group.bounds.end, next.bounds.end);
  }
  return true;
}

template <Direction direction>
void ViewList::run_routines(std::byte* packed, ByteRange window) const {
  const std::vector<MoveItem>& items = prepared_->items;
  const auto past_first =
      std::ranges::upper_bound(items, window.offset, {}, &MoveItem::bytes_before);
  auto i = static_cast<std::size_t>(past_first - items.begin()) - 1;
  std::int64_t begin = window.offset - items[i].bytes_before;
  for (std::int64_t left = window.length; left > 0; ++i, begin = 0) {
    const host::Routine& routine = prepared_->routines[i];
    const Nest& nest = routine.nest();
    const std::int64_t length = std::min(nest.bytes - begin, left);
    if (length == 0) continue;
    const std::uintptr_t base = items[i].operand.base + shift(i);
    if (length == nest.bytes) {
      routine.move<direction>(base, packed);
    } else {
      auto* const memory = reinterpret_cast<std::byte*>(base + nest.offset);
      host::run(Transfer{direction, nest, memory, packed, begin, begin + length});
    }
    packed += length;
    left -= length;
  }
}

template void ViewList::run_routines<Direction::pack>(std::byte*, ByteRange) const;
template void ViewList::run_routines<Direction::unpack>(std::byte*, ByteRange) const;

void ViewList::for_each(const Visit& visit) const {
  if (prepared_ != nullptr) {
    for (std::size_t i = 0; i < views_.size(); ++i) {
      MoveItem item = prepared_->items[i];
      item.operand.base += shift(i);
      visit(item);
    }
    return;
  }
  std::int64_t bytes = 0;
  std::int64_t elements = 0;
  for (const View& view : views_) {
    if (view.size() == 0) {
      visit({{ViewAccess::address(view, 0), {}, &basic_node(Basic::byte), nullptr},
             Basic::byte,
             bytes,
             elements});
      continue;
    }
    const ViewLayout layout(view);
    visit({operand_of(view, layout.nest()),
           TypeAccess::basic(ViewAccess::element(view)).value_or(Basic::byte), bytes, elements});
    bytes += view.size();
    elements += elements_of(view);
  }
}

}  // namespace dtpack::detail
