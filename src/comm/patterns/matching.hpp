// Which rank serves which part of a wanted box. Every rank works out its own share alone, and all
// come to the same answer.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "comm/patterns/bounds.hpp"
#include "comm/patterns/box_table.hpp"

namespace dtpack::detail {

/// A box of elements that goes from a held box to a wanted one. The starts are indices into those.
struct BoxTransfer {
  const BoxRecord* held;
  const BoxRecord* wanted;
  std::vector<std::int64_t> held_start;
  std::vector<std::int64_t> wanted_start;
  std::vector<std::int64_t> shape;
};

/// It takes one global array after another, in the same order on all ranks.
class BoxMatcher {
 public:
  /// With `takes_every_holder`, as for an op, all that hold an element serve it.
  BoxMatcher(const BoxTable& table, bool takes_every_holder);

  /// Adds `part` of a box to the array. Its first element has the global index `origin`, and
  /// `periods` is empty or has one for each dimension.
  void add(const BoxRecord& box, bool is_held, std::span<const std::int64_t> origin,
           BoundsView part, std::span<const std::int64_t> periods);

  struct Gap {
    const BoxRecord* wanted;
    std::vector<std::int64_t> index;
  };
  /// Ends the array, and adds the transfers from and to this rank, in an order that both ends have.
  /// @returns an element that this rank wants and nobody holds, if there is one.
  [[nodiscard]] std::optional<Gap> match(std::vector<BoxTransfer>& transfers);

 private:
  /// A part of a box that lies within one period.
  struct Cell {
    const BoxRecord* box;
    BoundsView bounds;
    const std::int64_t* start;  ///< The index into the box of its first element.
  };
  /// Held cells with equal bounds, by machine and then by rank.
  using Replicas = std::span<const Cell>;
  class Array;

  int rank_;
  bool takes_every_holder_;
  std::vector<std::int64_t> machines_;
  std::vector<std::int64_t> loads_;  ///< The bytes that each rank serves and another could have.
  std::size_t next_candidate_ = 0;
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<Cell> held_;
  std::vector<Cell> wanted_;
};

}  // namespace dtpack::detail
