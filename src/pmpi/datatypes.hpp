// The derived datatypes that the program has committed.
#pragma once

#include <mpi.h>

#include "dtpack/type.hpp"
#include "plan/plan.hpp"
#include "pmpi/outcome.hpp"

namespace dtpack::pmpi {

struct Import {
  /// `handled` if dtpack can move the type, and should if its layout and memory suit.
  Outcome outcome;
  Type type = byte;

  // Of one repetition, for the calls that are too short to work these out.
  detail::Nest nest{};
  std::int64_t blocks = 0;
  bool overlaps_itself = false;  ///< Or may, in checked mode.
};

/// Imports a committed, derived datatype at its first use. MPI is not asked about any other handle,
/// which may be invalid. The result lives as long as the datatype.
[[nodiscard]] const Import& import_of(MPI_Datatype datatype);

/// `mpi_is_cuda_aware`, asked once.
[[nodiscard]] bool mpi_takes_device_memory();

}  // namespace dtpack::pmpi
