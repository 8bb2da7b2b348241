// A periodic 3-D grid, cut into slabs, with one layer of ghost cells on every side.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dtpack/exchange.hpp"

namespace dtpack::test {

class Halo {
 public:
  /// Odd ranks keep their slab in Fortran's order and send it in C's, so the layouts differ.
  Halo(int rank, int ranks);

  std::vector<Region> sends;
  std::vector<Region> receives;

  // A slab, with a number for each cell of the grid and of each field.

  /// With -1 in the ghost cells.
  [[nodiscard]] std::vector<double> before(int field) const;
  /// With each ghost cell a copy of its owner.
  [[nodiscard]] std::vector<double> filled(int field) const;
  /// `filled`, once every ghost cell in the grid has been added to its owner.
  [[nodiscard]] std::vector<double> summed(int field) const;

 private:
  using Cell = std::array<int, 3>;
  static constexpr Cell interior{3, 4, 5};

  [[nodiscard]] std::int64_t index_of(const Cell& cell) const;
  [[nodiscard]] Region region(int peer, const Cell& direction, bool is_ghost) const;
  template <class Value>
  [[nodiscard]] std::vector<double> slab(int field, const Value& value) const;

  int rank_;
  int ranks_;
};

}  // namespace dtpack::test
