#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace dtpack::detail {

/// An immutable list of byte offsets, held in 32 bits each where they fit.
class Table {
 public:
  /// Holds each of `values` less the first, so a table starts at 0.
  explicit Table(std::span<const std::int64_t> values, bool force_wide = false);

  [[nodiscard]] std::int64_t size() const { return std::ssize(narrow_) + std::ssize(wide_); }
  [[nodiscard]] std::int64_t operator[](std::int64_t index) const {
    return is_wide() ? wide_[index] : narrow_[index];
  }
  [[nodiscard]] bool is_wide() const { return narrow_.empty(); }
  /// `Entry` is int64_t if the table is wide, and int32_t if not.
  template <class Entry>
  [[nodiscard]] const Entry* entries() const {
    if constexpr (sizeof(Entry) == sizeof(std::int64_t)) {
      return wide_.data();
    } else {
      return narrow_.data();
    }
  }
  [[nodiscard]] std::span<const std::byte> storage() const {
    return is_wide() ? std::as_bytes(std::span(wide_)) : std::as_bytes(std::span(narrow_));
  }

  [[nodiscard]] std::int64_t lowest() const { return lowest_; }
  [[nodiscard]] std::int64_t highest() const { return highest_; }
  /// All entries ORed together: the lowest set bit is their common alignment.
  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  /// In an ascending table, the last entry that is at most `value`.
  [[nodiscard]] std::int64_t floor_index(std::int64_t value) const;

 private:
  std::vector<std::int32_t> narrow_;
  std::vector<std::int64_t> wide_;
  std::int64_t lowest_ = 0;
  std::int64_t highest_ = 0;
  std::uint64_t bits_ = 0;
};

}  // namespace dtpack::detail
