// The views that operations in flight still read or write. A later call that would write those
// bytes, or read the written ones, is refused, since its result would depend on timing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <vector>

#include "comm/view_tree.hpp"
#include "dtpack/move.hpp"

namespace dtpack::detail {

/// One operation's views, which it borrows. Holding them allocates nothing: they are sorted by
/// address only when a later call comes near them, or when many operations hold theirs.
class ViewsInUse {
 public:
  /// A Window's epoch holds the local views of its accesses until the fence.
  enum class Holder : std::uint8_t { operation, epoch };

  ViewsInUse() = default;
  explicit ViewsInUse(Holder holder) : holder_(holder) {}
  ViewsInUse(const ViewsInUse&) = delete;
  ViewsInUse& operator=(const ViewsInUse&) = delete;
  ~ViewsInUse() { release(); }

  /// Only while it is not held. `call` is a literal. Run-time indices may change afterwards.
  void set(std::string_view call, Views sources, Views destinations);

  /// Whether nothing in the process holds any.
  [[nodiscard]] static bool are_all_free() noexcept {
    return holders_of(Holder::operation).load(std::memory_order_acquire) == 0 &&
           holders_of(Holder::epoch).load(std::memory_order_acquire) == 0;
  }
  /// Whether it is certain to share bytes with a held view, where one of the two is written.
  /// An epoch's are not compared with other epochs', since the fence does that for all at once.
  [[nodiscard]] bool meets_held() const;
  /// Refuses that.
  void require_free() const;

  void hold() noexcept;
  void release() noexcept {
    if (is_held_) release_held();
  }

 private:
  friend class HeldViews;

  struct Side {
    Views views{};
    AddressRange bounds{};
    /// For each view with run-time indices, how many of them are compared, and then those.
    std::vector<std::int64_t> indices;
    std::vector<ViewTree::Node> nodes;  ///< While it is sorted.
  };

  void release_held() noexcept;
  static std::atomic<std::int64_t>& holders_of(Holder holder) noexcept {
    return holders[static_cast<std::size_t>(holder)];
  }

  static std::array<std::atomic<std::int64_t>, 2> holders;

  std::string_view call_;
  Side read_;
  Side written_;
  Holder holder_ = Holder::operation;
  bool is_held_ = false;
  bool is_sorted_ = false;  ///< If not, it is in a list while it is held.
  ViewsInUse* previous_ = nullptr;
  ViewsInUse* next_ = nullptr;
};

}  // namespace dtpack::detail
