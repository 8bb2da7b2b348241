#include "type/compact_list.hpp"

namespace dtpack::detail {

CompactList::CompactList(Integers values)
    : CompactList(of(std::ssize(values), [values](std::int64_t i) { return values[i]; })) {}

void CompactList::reserve(std::int64_t size) {
  is_wide_ ? wide_.reserve(size) : narrow_.reserve(size);
}

void CompactList::widen() {
  if (is_wide_) return;
  wide_.reserve(narrow_.capacity());
  wide_.assign(narrow_.begin(), narrow_.end());
  narrow_ = std::vector<std::int32_t>();
  is_wide_ = true;
}

void CompactList::trim() {
  const auto trim_entries = [](auto& entries) {
    if (entries.size() < entries.capacity() / 4 * 3) entries.shrink_to_fit();
  };
  is_wide_ ? trim_entries(wide_) : trim_entries(narrow_);
}

void CompactList::push_wide(std::int64_t value) {
  widen();
  wide_.push_back(value);
}

}  // namespace dtpack::detail
