// What dtpack knows of a datatype once it has imported it, and the cache that spares a program the
// import of one that it builds again and again.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "dtpack/type.hpp"
#include "pmpi/gain.hpp"
#include "pmpi/stats.hpp"

namespace dtpack::pmpi {

struct Import {
  /// `handled` if dtpack can move the type, and should if its layout and memory suit.
  Outcome outcome;
  Type type = byte;
  Profile profile{};
  /// For each CallKind but the last, a count up to which every call is for MPI. It is 0 if a buffer
  /// may be on a device.
  std::array<std::int64_t, static_cast<int>(CallKind::allgather)> max_passed_counts{};
};

/// Imports and compiles a committed, derived datatype.
[[nodiscard]] std::shared_ptr<const Import> make_import(MPI_Datatype datatype);

/// The constructor calls that made a datatype, with their arguments. Equal ones give equal types.
using Recipe = std::vector<std::int64_t>;

/// Empty for a long one, such as an indexed list, which takes too long to read and to keep.
[[nodiscard]] Recipe recipe_of(MPI_Datatype datatype);

/// What the datatypes of one recipe have in common.
struct History {
  std::int64_t work = 0;  ///< That MPI has been left to do with them.
  std::shared_ptr<const Import> import{};
};

/// Adds `more` to the history of a recipe, and returns the sum. A recipe may be forgotten.
History add_to_history(const Recipe& recipe, const History& more);

}  // namespace dtpack::pmpi
