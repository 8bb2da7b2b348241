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

/// `run` at each of `offsets`. What is regular in the list becomes loops, and the rest a gather.
[[nodiscard]] Run place(Run run, std::vector<std::int64_t> offsets, TableStore& store);

/// Collects blocks in packed order, merging those that touch.
class BlockList {
 public:
  void add(std::int64_t offset, std::int64_t length) {
    if (offsets_.empty() || offset != end_) {
      offsets_.push_back(offset);
      starts_.push_back(starts_.back());
    }
    starts_.back() += length;
    end_ = offset + length;
  }
  void add(const Nest& nest, const TableStore& store);

  [[nodiscard]] bool empty() const { return offsets_.empty(); }
  /// The blocks as segments, or as something simpler if their lengths are equal. Empties the list.
  [[nodiscard]] Run take(TableStore& store);

 private:
  std::vector<std::int64_t> offsets_;
  std::vector<std::int64_t> starts_{0};
  std::int64_t end_ = 0;
};

/// `parts`, one after another.
[[nodiscard]] Run concatenate(std::vector<Run> parts, TableStore& store);

}  // namespace dtpack::detail
