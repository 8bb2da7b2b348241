#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "host/tuning.hpp"
#include "plan/layout.hpp"

namespace dtpack::host {

/// A transposed layout as rows that are too long to pass through a buffer several at a time. One
/// row alone would use one element of each cache line, so a band of them goes in tiles.
class TransposedRows {
 public:
  /// Nothing for any other layout.
  [[nodiscard]] static std::optional<TransposedRows> of(const detail::Nest& nest,
                                                        std::int64_t buffer_bytes) {
    if (!is_regular(nest)) return std::nullopt;
    const std::optional<std::size_t> axis = fastest_outer_loop(nest, cache_line_bytes);
    if (!axis) return std::nullopt;
    const TransposedRows rows(nest, *axis, buffer_bytes);
    const bool is_worth_it = rows.row_bytes_ > buffer_bytes / band_size &&
                             rows.column_bytes_ <= buffer_bytes / band_size / band_size;
    return is_worth_it ? std::optional(rows) : std::nullopt;
  }

  [[nodiscard]] std::int64_t row_bytes() const { return row_bytes_; }
  [[nodiscard]] std::int64_t left_in_row(std::int64_t position) const {
    return row_bytes_ - position % row_bytes_;
  }
  /// How many rows the band has that begins at `position`, and takes at most `bytes`.
  [[nodiscard]] std::int64_t band_at(std::int64_t position, std::int64_t bytes) const {
    if (position % row_bytes_ != 0) return 0;
    const std::int64_t count = nest_.axes[axis_].count;
    return std::min({band_size, bytes / row_bytes_, count - position / row_bytes_ % count});
  }

  /// Calls `visit(tile, start)`, where `start` is the tile's first packed byte within each row.
  template <class Visit>
  void for_each_tile(std::int64_t position, std::int64_t band, const Visit& visit) const {
    std::int64_t offset = nest_.offset;
    std::int64_t row = position / row_bytes_;
    for (std::size_t d = axis_ + 1; d-- > 0; row /= nest_.axes[d].count)
      offset += nest_.axes[d].offset(row % nest_.axes[d].count);
    std::array<detail::Axis, detail::max_axes> storage;  // NOLINT(*-member-init): filled below
    const std::span axes(storage.begin(),
                         std::ranges::copy(nest_.axes.subspan(axis_), storage.begin()).out);
    const detail::Axis columns = axes[1];
    const std::int64_t most = buffer_bytes_ / band / column_bytes_;
    axes[0].count = band;
    for (std::int64_t first = 0; first < columns.count; first += most) {
      axes[1].count = std::min(most, columns.count - first);
      visit(
          {offset + columns.offset(first), band * axes[1].count * column_bytes_, axes, nest_.leaf},
          first * column_bytes_);
    }
  }

 private:
  static constexpr std::int64_t band_size = 16;

  TransposedRows(const detail::Nest& nest, std::size_t axis, std::int64_t buffer_bytes)
      : nest_(nest), axis_(axis), buffer_bytes_(buffer_bytes), row_bytes_(nest.bytes) {
    for (const detail::Axis& outer : nest.axes.first(axis + 1)) row_bytes_ /= outer.count;
    column_bytes_ = row_bytes_ / nest.axes[axis + 1].count;
  }

  detail::Nest nest_;
  std::size_t axis_;  ///< The one that steps from row to row.
  std::int64_t buffer_bytes_;
  std::int64_t row_bytes_;
  std::int64_t column_bytes_;
};

}  // namespace dtpack::host
