#include "plan/table.hpp"

#include <algorithm>
#include <utility>

namespace dtpack::detail {

Table::Table(std::span<const std::int64_t> values, bool force_wide) {
  const auto relative = [first = values.front()](std::int64_t value) { return value - first; };
  for (const std::int64_t value : values) {
    lowest_ = std::min(lowest_, relative(value));
    highest_ = std::max(highest_, relative(value));
    bits_ |= static_cast<std::uint64_t>(relative(value));
  }
  if (!force_wide && std::in_range<std::int32_t>(lowest_) &&
      std::in_range<std::int32_t>(highest_)) {
    narrow_.resize(values.size());
    std::ranges::transform(values, narrow_.begin(), [&](std::int64_t value) {
      return static_cast<std::int32_t>(relative(value));
    });
  } else {
    wide_.resize(values.size());
    std::ranges::transform(values, wide_.begin(), relative);
  }
}

std::int64_t Table::floor_index(std::int64_t value) const {
  const auto search = [value](const auto& entries) {
    return std::upper_bound(entries.begin(), entries.end(), value) - entries.begin() - 1;
  };
  return is_wide() ? search(wide_) : search(narrow_);
}

}  // namespace dtpack::detail
