// The rewrites that keep a plan small. Each takes and gives runs that hold data, in normal form:
// no unit loops, and no two loops that are one longer loop.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"
#include "plan/table_store.hpp"

namespace dtpack::detail {

/// `run`, `count` times. Drops a unit loop and fuses a dense one.
[[nodiscard]] Run repeat(Run run, std::int64_t count, std::int64_t stride_bytes);

/// `run`, moved by each of `offsets`, of which the first is 0. What is regular in the list becomes
/// loops, and the rest a gather.
[[nodiscard]] Run place(Run run, CompactList offsets, TableStore& store);

/// Collects blocks in packed order, merging those that touch.
class BlockList {
 public:
  void reserve(std::int64_t blocks);
  void add(std::int64_t offset, std::int64_t length) {
    if (empty()) origin_ = offset;
    if (empty() || offset != end_) {
      offsets_.push_back(offset - origin_);
      starts_.push_back(bytes_);
    }
    bytes_ += length;
    end_ = offset + length;
  }
  void add(const Nest& nest, const TableStore& store);

  [[nodiscard]] bool empty() const { return bytes_ == 0; }
  /// The blocks as segments, or as something simpler if their lengths are equal. Empties the list.
  [[nodiscard]] Run take(TableStore& store);

 private:
  CompactList offsets_;  ///< From `origin_`.
  CompactList starts_;
  std::int64_t origin_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t end_ = 0;
};

/// Up to this many blocks in all, one table of segments beats any number of runs.
inline constexpr std::int64_t few_blocks = 128;

[[nodiscard]] bool all_alike(const std::vector<Run>& parts);

/// Runs do not nest, so a part with runs for its leaf has them flattened into one table of blocks,
/// or else written out for every repetition. @returns how many runs that takes, or 0 to flatten.
[[nodiscard]] std::int64_t unrolled_runs(const Run& part);

/// `parts`, one after another.
[[nodiscard]] Run concatenate(std::vector<Run> parts, TableStore& store);

}  // namespace dtpack::detail
