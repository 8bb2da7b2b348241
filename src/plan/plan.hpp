// A plan is a flattened, run-length IOV: axes over a leaf. What is regular stays a loop, and only
// what is not becomes a table. Offsets inside a nest count from its first byte in packed order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "plan/table.hpp"

namespace dtpack::detail {

/// Every axis of a plan repeats at least twice and sizes fit in 63 bits, so no nest has more.
inline constexpr std::size_t max_axes = 64;

/// Repetitions of what lies inside: a loop at a fixed stride, or a gather through a table.
struct Axis {
  std::int64_t count;
  std::int64_t stride_bytes;  ///< 0 for a gather.
  const Table* table;         ///< Null for a loop.

  [[nodiscard]] std::int64_t offset(std::int64_t index) const {
    return table != nullptr ? (*table)[index] : index * stride_bytes;
  }
  /// Its offsets ORed together: the lowest set bit is their common alignment.
  [[nodiscard]] std::uint64_t bits() const {
    return table != nullptr ? table->bits() : stride_bytes;
  }
  bool operator==(const Axis&) const = default;
};

/// Blocks of differing lengths: a ragged list, or the fields of a struct.
struct Segments {
  /// `order` permutes the segments within groups of this many.
  static constexpr std::int64_t group_size = 256;

  Table offsets;  ///< In memory. It is as wide as `starts`.
  Table starts;   ///< In the packed bytes, with the total as one more entry.
  /// Each group's segments by length, so that a CPU can predict its branches on the length.
  std::vector<std::uint8_t> order;
  /// If they rise in memory and lie close, a bit for each byte there, so that a CPU can compress
  /// many with one vector. Otherwise it is empty.
  std::vector<std::uint64_t> mask{};

  [[nodiscard]] std::int64_t count() const { return offsets.size(); }
  [[nodiscard]] std::int64_t length(std::int64_t index) const {
    return starts[index + 1] - starts[index];
  }
};

struct Runs;

/// What the innermost axis repeats: one contiguous block, segments, or runs.
struct Leaf {
  std::int64_t bytes = 0;
  const Segments* segments = nullptr;
  const Runs* runs = nullptr;

  [[nodiscard]] bool is_block() const { return segments == nullptr && runs == nullptr; }
  bool operator==(const Leaf&) const = default;
};

/// Axes, outermost first, over a leaf. It borrows everything, and is what executors take.
struct Nest {
  std::int64_t offset = 0;  ///< Of the first packed byte.
  std::int64_t bytes = 0;
  std::span<const Axis> axes{};
  Leaf leaf{};

  [[nodiscard]] bool is_dense() const { return axes.empty() && leaf.is_block(); }
  /// One repetition of the outermost axis, at offset 0.
  [[nodiscard]] Nest inner() const { return {0, bytes / axes[0].count, axes.subspan(1), leaf}; }
};

/// A nest that owns its axes.
struct Run {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::vector<Axis> axes{};
  Leaf leaf{};

  [[nodiscard]] Nest nest() const { return {offset, bytes, axes, leaf}; }
};

/// Nests of differing shapes, one after another. None of them has runs for its leaf.
struct Runs {
  std::vector<Run> items;
  Table starts;         ///< In the packed bytes, with the total as one more entry.
  std::int64_t blocks;  ///< These three are kept so that no call has to visit every run.
  std::uint64_t bits;
  std::uint32_t max_rank;
};

struct Plan {
  Run root;
  // What `root` points to.
  std::vector<std::unique_ptr<const Table>> gathers{};
  std::vector<std::unique_ptr<const Segments>> segments{};
  std::vector<std::unique_ptr<const Runs>> runs{};

  [[nodiscard]] bool has_tables() const {
    return !gathers.empty() || !segments.empty() || !runs.empty();
  }
};

/// Whether two nests differ at most in their offsets.
[[nodiscard]] bool same_shape(const Nest& a, const Nest& b);

/// The number of blocks, before any that touch are merged.
[[nodiscard]] std::int64_t block_count(const Nest& nest);

/// Every offset and length inside the nest ORed together, its own offset aside.
[[nodiscard]] std::uint64_t alignment_bits(const Nest& nest);

/// In a transpose or permute, the outer loop that is fastest in memory: its stride is under `reach`
/// and under the innermost loop's.
[[nodiscard]] std::optional<std::size_t> fastest_outer_loop(const Nest& nest, std::int64_t reach);

}  // namespace dtpack::detail
