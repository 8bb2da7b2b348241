// The views that operations in flight still read or write. A later call that would write those
// bytes, or read the written ones, is refused, since its result would depend on timing.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "dtpack/move.hpp"
#include "plan/transfer.hpp"

namespace dtpack::detail {

/// One operation's views, which it borrows. Holding them allocates nothing: they are sorted by
/// address only when a later call comes near them, or when many operations hold theirs.
class ViewsInUse {
 public:
  ViewsInUse();
  ViewsInUse(const ViewsInUse&) = delete;
  ViewsInUse& operator=(const ViewsInUse&) = delete;
  ~ViewsInUse();

  /// Only while it is not held. `call` is a literal. Run-time indices may change afterwards.
  void set(std::string_view call, Views sources, Views destinations);

  /// Whether no operation of the process holds any.
  [[nodiscard]] static bool are_all_free() noexcept;
  /// Whether it is certain to share bytes with a held view, where one of the two is written.
  [[nodiscard]] bool meets_held() const;
  /// Refuses that.
  void require_free() const;

  void hold() noexcept;
  void release() noexcept;

 private:
  friend class HeldViews;
  struct Sorted;

  struct Side {
    Views views{};
    AddressRange bounds{};
    /// For each view with run-time indices, how many of them are compared, and then those.
    std::vector<std::int64_t> indices;
  };

  std::string_view call_;
  Side read_;
  Side written_;
  bool is_held_ = false;
  // While it is held, it is either in a list or sorted.
  ViewsInUse* previous_ = nullptr;
  ViewsInUse* next_ = nullptr;
  std::unique_ptr<Sorted> sorted_;
};

}  // namespace dtpack::detail
