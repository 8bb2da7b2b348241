#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

#include "mpi/datatype/datatype.hpp"

namespace dtpack::mpi {

/// The call that made a datatype.
struct Contents {
  int combiner = MPI_COMBINER_NAMED;
  /// Its integer arguments in the order of the C call, whichever of MPI's arrays held them.
  std::vector<std::int64_t> numbers;
  std::vector<MPI_Datatype> datatypes;
  /// Those of `datatypes` that have to be freed.
  std::vector<OwnedDatatype> owned;
};

/// Whether it is of the kind that has to be freed, when MPI hands one out.
[[nodiscard]] bool is_derived(MPI_Datatype datatype) noexcept;

/// How many numbers and datatypes its contents have, and how many datatypes. Neither reads them.
[[nodiscard]] std::int64_t count_arguments(MPI_Datatype datatype);
[[nodiscard]] std::int64_t count_members(MPI_Datatype datatype);

[[nodiscard]] Contents contents_of(MPI_Datatype datatype);

}  // namespace dtpack::mpi
