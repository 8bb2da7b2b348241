#include "plan/table.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace dtpack::detail {

Table::Table(CompactList values)
    : owned_(std::move(values)), size_(owned_.size()), is_wide_(owned_.is_wide()) {
  owned_.trim();
  owned_.visit([this](auto entries) {
    entries_ = entries.data();
    bits_ = std::accumulate(entries.begin(), entries.end(), entries[0], std::bit_or());
  });
}

std::int64_t Table::floor_index(std::int64_t value) const {
  return owned_.visit([value](auto entries) {
    return std::upper_bound(entries.begin(), entries.end(), value) - entries.begin() - 1;
  });
}

}  // namespace dtpack::detail
