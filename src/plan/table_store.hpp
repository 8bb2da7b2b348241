#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace dtpack::detail {

/// What a run weighs against a table entry, in memory and in the time to start it.
inline constexpr std::int64_t entries_per_run = 32;

/// Owns the tables that are made while one type compiles, and holds their total to the limit.
class TableStore {
 public:
  /// Fails unless `count` more things of `entries_each` fit. Call it before building a list.
  void require_room(std::int64_t count, std::int64_t entries_each = 1) const;
  /// The same, and counts them as made.
  void take_room(std::int64_t count, std::int64_t entries_each = 1);

  // Offsets count from the first.
  [[nodiscard]] Axis gather(CompactList offsets);
  /// `starts` has the total as one more entry.
  [[nodiscard]] Run segments(CompactList offsets, CompactList starts);
  [[nodiscard]] Run runs(std::vector<Run> items);

  /// The plan of `root`, with only the tables that it uses.
  [[nodiscard]] Plan finish(Run root) &&;

 private:
  Plan plan_;
  std::int64_t entries_ = 0;
};

}  // namespace dtpack::detail
