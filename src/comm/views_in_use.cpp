#include "comm/views_in_use.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/process_wide.hpp"
#include "comm/tuning.hpp"
#include "comm/view_comparer.hpp"
#include "move/placement.hpp"
#include "view/indices.hpp"
#include "view/nest_overlap.hpp"

namespace dtpack::detail {
namespace {

/// Appends how many of the view's indices are compared, and those. Only pageable ones can be read
/// without waiting for a stream.
void append_indices(std::string_view call, const View& view, std::vector<std::int64_t>& indices) {
  const std::size_t count_at = indices.size();
  indices.push_back(0);
  if (ViewAccess::selection(view)->memory != Memory::host) return;
  const View readable =
      has_dense_indices(*ViewAccess::selection(view)) ? view : with_copied_indices(call, view);
  const Selection& selection = *ViewAccess::selection(readable);
  std::int64_t count = selection.indices.size();
  if (!checked_by_environment()) {
    count = std::min(count,
                     tuning::compared_slices + view.size() / tuning::bytes_for_each_compared_slice);
  }
  if (selection.count) count = std::min(count, selection.count->entry(0));
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t index = selection.indices.entry(i);
    if (index < 0 || index >= selection.bound || index == selection.skip) continue;
    indices.push_back(index);
    ++indices[count_at];
  }
}

template <class Visit>
void for_each_part(Views views, std::span<const std::int64_t> indices, const Visit& visit) {
  for (const View& view : views) {
    if (view.size() == 0) continue;
    if (ViewAccess::selection(view) == nullptr) {
      visit(ViewPart{&view, 0});
      continue;
    }
    for (const std::int64_t index : indices.subspan(1, indices[0])) visit(ViewPart{&view, index});
    indices = indices.subspan(1 + indices[0]);
  }
}

}  // namespace

std::array<std::atomic<std::int64_t>, 2> ViewsInUse::holders{};

/// All that one kind of holder has in the process, whatever their Comm.
class HeldViews {
 public:
  struct Conflict {
    std::string_view earlier_call;
    bool earlier_writes;
    bool later_writes;
    ViewsInUse::Holder earlier_holder;
  };

  static HeldViews& of(ViewsInUse::Holder holder) {
    return process_wide<std::array<HeldViews, 2>>()[static_cast<std::size_t>(holder)];
  }

  [[nodiscard]] static std::optional<Conflict> find_any_conflict(const ViewsInUse& later) {
    using enum ViewsInUse::Holder;
    const std::optional<Conflict> conflict = of(operation).find_conflict(later, operation);
    return conflict || later.holder_ == epoch ? conflict : of(epoch).find_conflict(later, epoch);
  }

  void add(ViewsInUse& views) noexcept {
    const std::lock_guard lock(mutex_);
    views.previous_ = nullptr;
    views.next_ = std::exchange(unsorted_, &views);
    if (views.next_ != nullptr) views.next_->previous_ = &views;
    std::atomic<std::int64_t>& count = ViewsInUse::holders_of(views.holder_);
    count.store(count + 1, std::memory_order_release);
  }

  void remove(ViewsInUse& views) noexcept {
    const std::lock_guard lock(mutex_);
    std::atomic<std::int64_t>& count = ViewsInUse::holders_of(views.holder_);
    count.store(count - 1, std::memory_order_release);
    if (!std::exchange(views.is_sorted_, false)) return unlink(views);
    for (const ViewTree::Node& node : views.read_.nodes) read_.erase(node);
    for (const ViewTree::Node& node : views.written_.nodes) written_.erase(node);
  }

 private:
  [[nodiscard]] std::optional<Conflict> find_conflict(const ViewsInUse& later,
                                                      ViewsInUse::Holder holder) {
    std::atomic<std::int64_t>& count = ViewsInUse::holders_of(holder);
    if (count.load(std::memory_order_acquire) == 0) return std::nullopt;
    const std::lock_guard lock(mutex_);
    std::int64_t passed = 0;
    for (ViewsInUse* next = unsorted_; next != nullptr;) {
      ViewsInUse& earlier = *std::exchange(next, next->next_);
      if (bounds_conflict(earlier, later) || ++passed > tuning::most_unsorted_operations)
        sort(earlier);
    }
    if (passed == count && passed <= tuning::most_unsorted_operations) return std::nullopt;

    std::optional<Conflict> conflict;
    const auto look_up = [&](const ViewsInUse::Side& side, bool writes) {
      for_each_part(side.views, side.indices, [&](const ViewPart& part) {
        if (conflict) return;
        const ViewTree::Node node(part, later.call_);
        if (const ViewTree::Node* writer = find_in(written_, node)) {
          conflict = {writer->call, true, writes, holder};
        } else if (const ViewTree::Node* reader = writes ? find_in(read_, node) : nullptr) {
          conflict = {reader->call, false, true, holder};
        }
      });
    };
    look_up(later.written_, true);
    look_up(later.read_, false);
    return conflict;
  }

  static bool bounds_conflict(const ViewsInUse& a, const ViewsInUse& b) {
    return intersects(a.written_.bounds, b.written_.bounds) ||
           intersects(a.written_.bounds, b.read_.bounds) ||
           intersects(a.read_.bounds, b.written_.bounds);
  }

  const ViewTree::Node* find_in(const ViewTree& tree, const ViewTree::Node& later) {
    near_.clear();
    tree.find(later.own, near_);
    return comparer_.find_overlap(later, near_);
  }

  void unlink(const ViewsInUse& views) noexcept {
    (views.previous_ != nullptr ? views.previous_->next_ : unsorted_) = views.next_;
    if (views.next_ != nullptr) views.next_->previous_ = views.previous_;
  }

  void sort(ViewsInUse& views) {
    const auto nodes_of = [&](const ViewsInUse::Side& side) {
      std::vector<ViewTree::Node> nodes;
      for_each_part(side.views, side.indices,
                    [&](const ViewPart& part) { nodes.emplace_back(part, views.call_); });
      return nodes;
    };
    views.read_.nodes = nodes_of(views.read_);
    views.written_.nodes = nodes_of(views.written_);
    views.is_sorted_ = true;
    unlink(views);
    for (ViewTree::Node& node : views.read_.nodes) read_.insert(node);
    for (ViewTree::Node& node : views.written_.nodes) written_.insert(node);
  }

  std::mutex mutex_;
  ViewsInUse* unsorted_ = nullptr;  ///< The newest comes first.
  ViewTree read_;
  ViewTree written_;
  std::vector<ViewTree::Node*> near_;  ///< Kept for its capacity.
  ViewComparer comparer_;
};

void ViewsInUse::set(std::string_view call, Views sources, Views destinations) {
  call_ = call;
  const auto fill = [&](Side& side, Views views) {
    side.views = {};
    side.bounds = {};
    side.indices.clear();
    for (const View& view : views) {
      if (view.size() == 0) continue;
      side.bounds = hull_of(side.bounds, ViewAccess::bounds(view));
      if (ViewAccess::selection(view) != nullptr) append_indices(call, view, side.indices);
    }
    side.views = views;
  };
  fill(read_, sources);
  fill(written_, destinations);
}

bool ViewsInUse::meets_held() const {
  return !are_all_free() && HeldViews::find_any_conflict(*this).has_value();
}

void ViewsInUse::require_free() const {
  const std::optional<HeldViews::Conflict> conflict = HeldViews::find_any_conflict(*this);
  if (!conflict) return;
  fail(ErrorCode::overlap, call_, ": it ", conflict->later_writes ? "writes" : "reads",
       " bytes that an earlier ", conflict->earlier_call, " in flight ",
       conflict->earlier_writes ? "writes" : "reads",
       conflict->earlier_holder == Holder::epoch ? "; call its Window's fence first"
                                                 : "; wait for that one first");
}

void ViewsInUse::hold() noexcept {
  if ((read_.views.empty() && written_.views.empty()) || std::exchange(is_held_, true)) return;
  HeldViews::of(holder_).add(*this);
}

void ViewsInUse::release_held() noexcept {
  is_held_ = false;
  HeldViews::of(holder_).remove(*this);
}

}  // namespace dtpack::detail
