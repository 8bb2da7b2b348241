#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <ranges>

namespace dtpack {

/// A list argument: `{1, 2, 3}`, or any contiguous range of 32- or 64-bit signed integers.
/// It borrows the list, so use it as a parameter and do not keep it.
class Integers {
 public:
  Integers() = default;
  Integers(std::initializer_list<std::int64_t> values)
      : Integers(std::ranges::subrange(values.begin(), values.end())) {}

  template <std::ranges::contiguous_range Range, class Value = std::ranges::range_value_t<Range>>
    requires std::signed_integral<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8)
  Integers(const Range& values)
      : data_(std::ranges::data(values)),
        size_(std::ranges::size(values)),
        wide_(sizeof(Value) == 8) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::int64_t operator[](std::size_t index) const noexcept {
    return wide_ ? read<std::int64_t>(index) : read<std::int32_t>(index);
  }

 private:
  // By memcpy, because `long long` and `long` may not alias.
  template <class Value>
  [[nodiscard]] Value read(std::size_t index) const noexcept {
    Value value;
    std::memcpy(&value, static_cast<const Value*>(data_) + index, sizeof value);
    return value;
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  bool wide_ = true;
};

}  // namespace dtpack
