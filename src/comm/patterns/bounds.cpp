#include "comm/patterns/bounds.hpp"

#include <numeric>
#include <utility>

namespace dtpack::detail {
namespace {

constexpr std::size_t boxes_in_a_leaf = 8;

}  // namespace

Bounds intersection(BoundsView a, BoundsView b) {
  Bounds both(a.size());
  for (std::size_t d = 0; d < a.size(); ++d)
    both[d] = {std::max(a[d].begin, b[d].begin), std::min(a[d].end, b[d].end)};
  return both;
}

std::int64_t volume(BoundsView bounds) {
  std::int64_t product = 1;
  for (const Interval interval : bounds) product *= interval.length();
  return product;
}

void subtract(std::vector<Bounds>& parts, BoundsView hole) {
  std::vector<Bounds> left;
  for (Bounds& part : parts) {
    if (!intersects(part, hole)) {
      left.push_back(std::move(part));
      continue;
    }
    for (std::size_t d = 0; d < part.size(); ++d) {
      if (part[d].begin < hole[d].begin) {
        left.emplace_back(part)[d].end = hole[d].begin;
        part[d].begin = hole[d].begin;
      }
      if (hole[d].end < part[d].end) {
        left.emplace_back(part)[d].begin = hole[d].end;
        part[d].end = hole[d].end;
      }
    }
  }
  parts = std::move(left);
}

BoundsTree::BoundsTree(std::vector<BoundsView> boxes)
    : boxes_(std::move(boxes)),
      dimensions_(boxes_.empty() ? 0 : boxes_[0].size()),
      order_(boxes_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  build(0, order_);
}

void BoundsTree::build(std::size_t node, std::span<std::size_t> members) {
  if (members.size() <= boxes_in_a_leaf || dimensions_ == 0) return;
  hulls_.resize(std::max(hulls_.size(), (node + 1) * dimensions_));
  // It splits the dimension in which the most boxes would fit side by side.
  std::size_t widest = 0;
  double most_boxes = 0;
  for (std::size_t d = 0; d < dimensions_; ++d) {
    Interval hull = boxes_[members[0]][d];
    double lengths = 0;
    for (const std::size_t member : members) {
      const Interval own = boxes_[member][d];
      hull = {std::min(hull.begin, own.begin), std::max(hull.end, own.end)};
      lengths += static_cast<double>(own.length());
    }
    hulls_[node * dimensions_ + d] = hull;
    const double boxes =
        (static_cast<double>(hull.end) - static_cast<double>(hull.begin)) / lengths;
    if (boxes > most_boxes) widest = d;
    most_boxes = std::max(most_boxes, boxes);
  }
  const std::size_t half = members.size() / 2;
  std::ranges::nth_element(members, members.begin() + static_cast<std::ptrdiff_t>(half), {},
                           [&](std::size_t member) { return boxes_[member][widest].begin; });
  build(2 * node + 1, members.first(half));
  build(2 * node + 2, members.subspan(half));
}

void BoundsTree::find(BoundsView bounds, std::vector<std::size_t>& found) const {
  found.clear();
  search(0, order_, bounds, found);
  std::ranges::sort(found);
}

void BoundsTree::search(std::size_t node, std::span<const std::size_t> members, BoundsView bounds,
                        std::vector<std::size_t>& found) const {
  if (members.size() <= boxes_in_a_leaf || dimensions_ == 0) {
    for (const std::size_t member : members)
      if (intersects(boxes_[member], bounds)) found.push_back(member);
  } else if (intersects(std::span(hulls_).subspan(node * dimensions_, dimensions_), bounds)) {
    const std::size_t half = members.size() / 2;
    search(2 * node + 1, members.first(half), bounds, found);
    search(2 * node + 2, members.subspan(half), bounds, found);
  }
}

}  // namespace dtpack::detail
