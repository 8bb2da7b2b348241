// A program is a few steps. Each step plays one scenario for some rounds, with new data in each.
#pragma once

#include <cstdint>
#include <map>

#include "datatypes.hpp"
#include "random.hpp"

namespace dtpack::differential {

/// What a step's later rounds do for types. An interposer that caches must get each of these right.
enum class Reuse {
  kept,     ///< The first round's handles.
  rebuilt,  ///< Types that are built in the same way again.
  altered,  ///< Types that are built in almost the same way.
  fresh,    ///< Unrelated types, which get the freed handles.
};

using KeptTypes = std::map<std::uint64_t, Type>;

class Round {
 public:
  Round(std::uint64_t step_seed, int number, Reuse reuse, KeptTypes& kept);

  /// A committed type, which other ranks lay out differently.
  [[nodiscard]] Type type(const Record& record, const Need& need);

  const int rank;   ///< In MPI_COMM_WORLD.
  const int ranks;  ///< Its size.
  /// The same on all ranks and in all rounds, so every rank must make the same draws from it.
  Random shared;
  /// This rank's own, and the same in all rounds.
  Random own;
  /// Different on each rank and in each round.
  Random data;

 private:
  int number_;
  Reuse reuse_;
  KeptTypes& kept_;
};

}  // namespace dtpack::differential
