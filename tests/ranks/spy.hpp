// Watches dtpack's calls through MPI's profiling interface.
#pragma once

#include <mpi.h>

#include <map>

namespace dtpack::test {

/// How many times MPI_Isend has been called for each peer.
std::map<int, int>& sent_to();
/// Gives the next MPI_Isend a negative count, so that MPI itself raises an error.
void spoil_next_isend();

/// Calls of MPI_Put, MPI_Get and MPI_Accumulate, and of MPI_Win_create that succeeded.
int& one_sided_calls();
int& windows_made();
MPI_Win& newest_window();

}  // namespace dtpack::test
