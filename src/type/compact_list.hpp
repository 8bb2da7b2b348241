#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dtpack/integers.hpp"

namespace dtpack::detail {

/// A list of integers that holds each in 32 bits if all of them fit.
class CompactList {
 public:
  CompactList() = default;
  explicit CompactList(Integers values);

  /// The list of `value(i)` for each i below `size`.
  template <class Value>
  [[nodiscard]] static CompactList of(std::int64_t size, Value value) {
    CompactList list;
    list.is_wide_ = !fill(list.narrow_, size, value);
    if (!list.is_wide_) return list;
    list.narrow_ = std::vector<std::int32_t>();
    fill(list.wide_, size, value);
    return list;
  }

  [[nodiscard]] std::int64_t size() const {
    return is_wide_ ? std::ssize(wide_) : std::ssize(narrow_);
  }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] bool is_wide() const { return is_wide_; }
  [[nodiscard]] std::int64_t operator[](std::int64_t index) const {
    return is_wide_ ? wide_[index] : narrow_[index];
  }
  operator Integers() const { return is_wide_ ? Integers(wide_) : Integers(narrow_); }

  /// Calls `visit` with a span of the entries as they are held, for a loop that must be fast.
  template <class Visit>
  auto visit(const Visit& visit) const {
    return is_wide_ ? visit(std::span(wide_)) : visit(std::span(narrow_));
  }

  void push_back(std::int64_t value) {
    if (is_wide_ || !std::in_range<std::int32_t>(value)) return push_wide(value);
    narrow_.push_back(static_cast<std::int32_t>(value));
  }
  void reserve(std::int64_t size);
  /// Holds the entries in 64 bits from now on.
  void widen();
  /// Gives back unused room, unless there is too little to repay a copy.
  void trim();

 private:
  /// @returns whether every value fits.
  template <class Entry, class Value>
  static bool fill(std::vector<Entry>& entries, std::int64_t size, Value value) {
    entries.resize(size);
    std::int64_t lost_bits = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      const std::int64_t whole = value(i);
      entries[i] = static_cast<Entry>(whole);
      lost_bits |= whole ^ static_cast<Entry>(whole);
    }
    return lost_bits == 0;
  }

  void push_wide(std::int64_t value);

  std::vector<std::int32_t> narrow_;
  std::vector<std::int64_t> wide_;
  bool is_wide_ = false;
};

}  // namespace dtpack::detail
