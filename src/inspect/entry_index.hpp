#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace dtpack::detail {

/// Counts a nest's IOV entries and finds where one starts, without walking its loops.
/// It mirrors the nest, whose parts are repetitions, segments or runs, and borrows from it.
class EntryIndex {
 public:
  explicit EntryIndex(const Nest& nest);

  // Both are for `count` repetitions of the nest, at least one, `stride_bytes` apart.
  [[nodiscard]] std::int64_t entries(std::int64_t count, std::int64_t stride_bytes) const;
  /// The packed byte at which `entry` starts.
  [[nodiscard]] std::int64_t position_of(std::int64_t entry, std::int64_t stride_bytes) const;

 private:
  [[nodiscard]] std::int64_t position_of(std::int64_t entry) const;
  /// 1 if a repetition's first entry is merged into the last of the one before, and otherwise 0.
  [[nodiscard]] std::int64_t merged(std::int64_t stride_bytes) const {
    return end_ == stride_bytes ? 1 : 0;
  }

  void index_axis(const Axis& axis);
  void index_leaf(const Leaf& leaf);
  void add_part(std::int64_t offset, std::int64_t entries, std::int64_t end);

  Nest nest_;
  std::int64_t entries_ = 0;
  std::int64_t end_ = 0;           ///< The offset just past the last packed byte, from the first.
  std::vector<EntryIndex> inner_;  ///< One for an axis, or one for each run.
  /// For each part and for the end, the entries that start before it. Empty for a loop or a block.
  std::vector<std::int64_t> entries_before_;
};

}  // namespace dtpack::detail
