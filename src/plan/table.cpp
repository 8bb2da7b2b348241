#include "plan/table.hpp"

#include <algorithm>
#include <utility>

namespace dtpack::detail {

Table::Table(std::span<const std::int64_t> values, bool force_wide)
    : size_(std::ssize(values)), is_wide_(force_wide) {
  const auto relative = [first = values.front()](std::int64_t value) { return value - first; };
  for (const std::int64_t value : values) {
    is_wide_ = is_wide_ || !std::in_range<std::int32_t>(relative(value));
    bits_ |= static_cast<std::uint64_t>(relative(value));
  }
  if (is_wide_) {
    wide_.resize(values.size());
    std::ranges::transform(values, wide_.begin(), relative);
    entries_ = wide_.data();
  } else {
    narrow_.resize(values.size());
    std::ranges::transform(values, narrow_.begin(), [&](std::int64_t value) {
      return static_cast<std::int32_t>(relative(value));
    });
    entries_ = narrow_.data();
  }
}

std::int64_t Table::floor_index(std::int64_t value) const {
  const auto search = [value](const auto& entries) {
    return std::upper_bound(entries.begin(), entries.end(), value) - entries.begin() - 1;
  };
  return is_wide_ ? search(wide_) : search(narrow_);
}

}  // namespace dtpack::detail
