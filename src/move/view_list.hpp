// The views on one side of a move: borrowed for a call, or prepared once for many.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "device/item_move.hpp"
#include "dtpack/move.hpp"
#include "host/routine.hpp"
#include "plan/item_move.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {

/// Views, with all that their moves need and that no call's options change. It is immutable.
struct PreparedViews {
  /// Compiles their plans and, if kernels can reach them all, uploads their tables and records.
  PreparedViews(std::string_view call, std::span<const View> given);
  PreparedViews(const PreparedViews&) = delete;
  PreparedViews& operator=(const PreparedViews&) = delete;

  std::vector<View> views;
  std::vector<Axis> axes;               ///< Those of the items' nests.
  std::vector<MoveItem> items;          ///< One for each view.
  std::vector<host::Routine> routines;  ///< Likewise, if all are pageable and none has indices.
  device::SharedItems stored;
  /// The views that stand for all in a check: one for each basic type and kind of memory, and each
  /// that has run-time indices.
  std::vector<std::size_t> kinds;

  std::int64_t bytes = 0;
  std::int64_t elements = 0;
  AddressRange bounds{};
  std::optional<Basic> type;  ///< Of all the data, if that has one.
  bool has_indices = false;
  bool are_writable = true;
  // False means only that each call must look for itself.
  bool none_overlaps_itself = false;
  bool are_separate = false;  ///< From one another, and from the indices.
};

/// It borrows the views, and may put each at another base pointer than its own.
class ViewList final : public MoveItems {
 public:
  explicit ViewList(std::span<const View> views) : views_(views) {}
  explicit ViewList(const View& view) : views_(&view, 1) {}
  explicit ViewList(View&&) = delete;
  /// There is a pointer for each view, or none. Writing to them is up to the caller's signature.
  explicit ViewList(const PreparedViews& prepared, std::span<const void* const> pointers = {})
      : views_(prepared.views), prepared_(&prepared), pointers_(pointers) {}

  [[nodiscard]] std::size_t size() const { return views_.size(); }
  /// Null for plain views.
  [[nodiscard]] const PreparedViews* prepared() const { return prepared_; }
  /// The view, if there is just one and it is at its own pointer.
  [[nodiscard]] const View* only() const {
    return views_.size() == 1 && pointers_.empty() ? views_.data() : nullptr;
  }
  [[nodiscard]] std::int64_t bytes(std::string_view call) const;
  [[nodiscard]] std::int64_t elements() const;

  /// Calls `visit(view)` for each that holds data.
  template <class Visit>
  void for_each_view(const Visit& visit) const {
    for (std::size_t i = 0; i < views_.size(); ++i) visit_view(i, visit);
  }
  /// The same, but of prepared views only for their `kinds`.
  template <class Visit>
  void for_each_kind(const Visit& visit) const {
    if (prepared_ == nullptr) return for_each_view(visit);
    for (const std::size_t i : prepared_->kinds) visit_view(i, visit);
  }
  /// The same for each whose bounds meet `range`.
  template <class Visit>
  void for_each_meeting(AddressRange range, const Visit& visit) const {
    if (!any_meets(range)) return;
    for (std::size_t i = 0; i < views_.size(); ++i) {
      if (intersects(bounds(i), range)) visit_view(i, visit);
    }
  }
  [[nodiscard]] bool any_meets(AddressRange range) const {
    if (prepared_ != nullptr && pointers_.empty() && !intersects(prepared_->bounds, range))
      return false;
    for (std::size_t i = 0; i < views_.size(); ++i) {
      if (intersects(bounds(i), range)) return true;
    }
    return false;
  }
  /// Returns `use(views)`, with all of them at their pointers.
  template <class Use>
  auto with_span(const Use& use) const {
    if (pointers_.empty()) return use(views_);
    std::vector<View> moved;
    for_each_view([&](const View& view) { moved.push_back(view); });
    return use(std::span<const View>(moved));
  }

  /// Whether what was found when the views were prepared proves, with their bounds at other
  /// pointers, that they are apart from one another and from their indices.
  [[nodiscard]] bool are_known_separate() const {
    if (prepared_ == nullptr) return false;
    if (pointers_.empty()) return prepared_->are_separate;
    return prepared_->none_overlaps_itself && pointers_keep_apart();
  }

  /// For prepared views without indices: whether the bounds of all keep clear of `range` and, if
  /// they are `written`, they are known to be separate. At other pointers, that usually takes one
  /// pass, since the bounds rise or fall in the list's order.
  [[nodiscard]] bool keep_clear_of(AddressRange range, bool written) const {
    if (pointers_.empty()) return !any_meets(range) && (!written || prepared_->are_separate);
    bool rise = true;
    bool fall = true;
    AddressRange last{UINTPTR_MAX, 0};
    const View* view = views_.data();
    for (const void* pointer : pointers_) {
      const AddressRange own = ViewAccess::bounds_at(*view++, pointer);
      if (intersects(own, range)) return false;
      rise &= last.end <= own.begin;
      fall &= own.end <= last.begin;
      last = own;
    }
    return !written || (prepared_->none_overlaps_itself && (rise || fall || pointers_keep_apart()));
  }

  /// Moves all of views that have `routines`, on the calling thread.
  template <Direction direction>
  void run_routines(std::byte* packed, const host::Combiner* combiner) const {
    const MoveItem* item = prepared_->items.data();
    const void* const* pointer = pointers_.empty() ? nullptr : pointers_.data();
    for (const host::Routine& routine : prepared_->routines) {
      const std::uintptr_t base =
          pointer != nullptr ? reinterpret_cast<std::uintptr_t>(*pointer++) : item++->operand.base;
      if (routine.nest().bytes > 0) routine.move<direction>(base, packed, combiner);
      packed += routine.nest().bytes;
    }
  }

  /// The same for a window of their bytes, which begins at `packed`, and without an op.
  template <Direction direction>
  void run_routines(std::byte* packed, ByteRange window) const;

  void for_each(const Visit& visit) const override;
  [[nodiscard]] std::span<const void* const> replaced_bases() const override { return pointers_; }

 private:
  template <class Visit>
  void visit_view(std::size_t i, const Visit& visit) const {
    if (views_[i].size() == 0) return;
    if (pointers_.empty()) return visit(views_[i]);
    visit(ViewAccess::rebase(views_[i], const_cast<void*>(pointers_[i])));
  }
  /// How far a view lies from its own pointer.
  [[nodiscard]] std::uintptr_t shift(std::size_t i) const {
    if (pointers_.empty()) return 0;
    return reinterpret_cast<std::uintptr_t>(pointers_[i]) - ViewAccess::address(views_[i], 0);
  }
  [[nodiscard]] AddressRange bounds(std::size_t i) const {
    return ViewAccess::bounds_at(views_[i], pointers_.empty() ? views_[i].data() : pointers_[i]);
  }
  [[nodiscard, gnu::noinline]] bool pointers_keep_apart() const;

  std::span<const View> views_;
  const PreparedViews* prepared_ = nullptr;
  std::span<const void* const> pointers_;
};

[[nodiscard]] inline Operand operand_of(const View& view, const Nest& nest) {
  return {ViewAccess::address(view, 0), nest, &node_of(ViewAccess::element(view)),
          ViewAccess::selection(view), view.memory() == Memory::pinned};
}

}  // namespace dtpack::detail
