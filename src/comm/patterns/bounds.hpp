// Boxes of indices, in any number of dimensions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace dtpack::detail {

struct Interval {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t length() const { return end - begin; }
  auto operator<=>(const Interval&) const = default;
};

/// An interval for each dimension, none of them empty.
using Bounds = std::vector<Interval>;
using BoundsView = std::span<const Interval>;

[[nodiscard]] inline bool intersects(BoundsView a, BoundsView b) {
  for (std::size_t d = 0; d < a.size(); ++d) {
    if (a[d].end <= b[d].begin || b[d].end <= a[d].begin) return false;
  }
  return true;
}

/// For two that intersect.
[[nodiscard]] Bounds intersection(BoundsView a, BoundsView b);
[[nodiscard]] std::int64_t volume(BoundsView bounds);
/// Takes `hole` out of each of `parts`, and cuts what is left into boxes.
void subtract(std::vector<Bounds>& parts, BoundsView hole);

/// A bounding volume hierarchy, so that many boxes need not all be compared with one another.
class BoundsTree {
 public:
  /// It borrows the intervals.
  explicit BoundsTree(std::vector<BoundsView> boxes);

  /// The positions of the boxes that intersect `bounds`, in rising order.
  void find(BoundsView bounds, std::vector<std::size_t>& found) const;

 private:
  void build(std::size_t node, std::span<std::size_t> members);
  void search(std::size_t node, std::span<const std::size_t> members, BoundsView bounds,
              std::vector<std::size_t>& found) const;

  std::vector<BoundsView> boxes_;
  std::size_t dimensions_;
  /// Each node has a range of these, and its children, 2n + 1 and 2n + 2, the halves of that.
  std::vector<std::size_t> order_;
  std::vector<Interval> hulls_;  ///< Of one inner node after another.
};

}  // namespace dtpack::detail
