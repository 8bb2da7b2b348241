#pragma once

#include <mpi.h>

namespace dtpack::mpi {

/// dtpack's duplicate of `communicator`, on which errors return. The first call is collective.
/// It is kept on the communicator, so that ranks agree however many Comms each makes, and is freed
/// with it.
[[nodiscard]] MPI_Comm private_communicator(MPI_Comm communicator);

}  // namespace dtpack::mpi
