#include "type/summary.hpp"

#include <algorithm>

#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

std::optional<Basic> common_basic(std::optional<Basic> a, std::optional<Basic> b) {
  if (a == b) return a;
  if (a && b && matching_type(*a) == matching_type(*b)) return matching_type(*a);
  return std::nullopt;
}

void move_bounds(Summary& summary, std::int64_t lower_by, std::int64_t upper_by, Checked checked) {
  if (summary.size > 0) {
    summary.true_lb = checked.add(summary.true_lb, lower_by);
    summary.true_ub = checked.add(summary.true_ub, upper_by);
  }
  if (summary.explicit_bounds) {
    summary.lb = checked.add(summary.lb, lower_by);
    summary.ub = checked.add(summary.ub, upper_by);
  }
}

}  // namespace

void Summary::repeat(std::int64_t count, std::int64_t stride_bytes, Checked checked) {
  if (count == 0) *this = {};
  if (count == 1 || is_void()) return;
  const std::int64_t last = checked.multiply(count - 1, stride_bytes);
  spread(count, std::min<std::int64_t>(last, 0), std::max<std::int64_t>(last, 0), checked);
}

void Summary::spread(std::int64_t count, std::int64_t lowest, std::int64_t highest,
                     Checked checked) {
  move_bounds(*this, lowest, highest, checked);
  size = checked.multiply(size, count);
  elements *= count;
}

void Summary::shift(std::int64_t bytes, Checked checked) {
  move_bounds(*this, bytes, bytes, checked);
}

void Summary::append(const Summary& other, Checked checked) {
  if (other.explicit_bounds) {
    lb = explicit_bounds ? std::min(lb, other.lb) : other.lb;
    ub = explicit_bounds ? std::max(ub, other.ub) : other.ub;
    explicit_bounds = true;
  }
  if (other.size == 0) return;
  const bool is_first = size == 0;
  true_lb = is_first ? other.true_lb : std::min(true_lb, other.true_lb);
  true_ub = is_first ? other.true_ub : std::max(true_ub, other.true_ub);
  basic = is_first ? other.basic : common_basic(basic, other.basic);
  alignment = std::max(alignment, other.alignment);
  size = checked.add(size, other.size);
  elements += other.elements;
}

void Summary::set_bounds(std::int64_t lower, std::int64_t extent, Checked checked) {
  lb = lower;
  ub = checked.add(lower, extent);
  explicit_bounds = true;
}

void Summary::settle(Checked checked) {
  const std::int64_t true_extent = checked.subtract(true_ub, true_lb);
  if (!explicit_bounds) {
    lb = true_lb;
    ub = checked.add(lb, checked.multiply(divide_up(true_extent, alignment), alignment));
  }
  static_cast<void>(checked.subtract(ub, lb));
}

}  // namespace dtpack::detail
