// A job that was started by a launcher which this MPI does not know. Each process then has a world
// of its own, in which every collective succeeds and moves nothing.
#pragma once

#include <mpi.h>

namespace dtpack::mpi {

/// Refuses a communicator of one rank, if the world has one too but the launcher's environment
/// says that there are several. MPI cannot tell what was made from the world from what was made
/// from MPI_COMM_SELF, so only MPI_COMM_SELF itself is taken then.
void require_launched_ranks(MPI_Comm communicator);

}  // namespace dtpack::mpi
