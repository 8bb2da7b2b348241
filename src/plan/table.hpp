#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "type/compact_list.hpp"

namespace dtpack::detail {

/// A list of byte offsets, held in 32 bits each where they fit.
class Table {
 public:
  /// `values` starts at 0.
  explicit Table(CompactList values);
  /// Borrows a caller's indices, which count `scale` bytes and may lie on a device.
  Table(const void* indices, std::int64_t size, bool is_wide, std::int64_t scale)
      : entries_(indices), size_(size), scale_(scale), bits_(scale), is_wide_(is_wide) {}
  Table(Table&&) = default;
  Table& operator=(Table&&) = default;

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t operator[](std::int64_t index) const { return entry(index) * scale_; }
  [[nodiscard]] std::int64_t entry(std::int64_t index) const {
    return is_wide_ ? entries<std::int64_t>()[index] : entries<std::int32_t>()[index];
  }
  [[nodiscard]] std::int64_t back() const { return (*this)[size_ - 1]; }

  [[nodiscard]] bool is_borrowed() const { return owned_.empty(); }
  [[nodiscard]] bool is_wide() const { return is_wide_; }
  /// `Entry` is int64_t if the table is wide, and int32_t if not.
  template <class Entry>
  [[nodiscard]] const Entry* entries() const {
    return static_cast<const Entry*>(entries_);
  }
  [[nodiscard]] std::int64_t scale() const { return scale_; }
  [[nodiscard]] std::span<const std::byte> storage() const {
    return {entries<std::byte>(), static_cast<std::size_t>(size_) * (is_wide_ ? 8 : 4)};
  }

  /// All offsets ORed together: the lowest set bit is their common alignment.
  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  /// In an ascending table of a plan, the last entry that is at most `value`.
  [[nodiscard]] std::int64_t floor_index(std::int64_t value) const;

 private:
  CompactList owned_;
  const void* entries_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t scale_ = 1;
  std::uint64_t bits_ = 0;
  bool is_wide_ = false;
};

}  // namespace dtpack::detail
