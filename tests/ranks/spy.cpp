#include "spy.hpp"

#include <utility>

namespace {

bool spoils_isend = false;

}  // namespace

std::map<int, int>& dtpack::test::sent_to() {
  static std::map<int, int> counts;
  return counts;
}

void dtpack::test::spoil_next_isend() { spoils_isend = true; }

int& dtpack::test::one_sided_calls() {
  static int count = 0;
  return count;
}

int& dtpack::test::windows_made() {
  static int count = 0;
  return count;
}

MPI_Win& dtpack::test::newest_window() {
  static MPI_Win window = MPI_WIN_NULL;
  return window;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int MPI_Isend(const void* address, int count, MPI_Datatype datatype, int peer, int tag,
              MPI_Comm communicator, MPI_Request* request) {
  ++dtpack::test::sent_to()[peer];
  if (std::exchange(spoils_isend, false)) count = -1;
  return PMPI_Isend(address, count, datatype, peer, tag, communicator, request);
}

int MPI_Win_create(void* base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm communicator,
                   MPI_Win* window) {
  const int code = PMPI_Win_create(base, size, unit, info, communicator, window);
  if (code != MPI_SUCCESS) return code;
  ++dtpack::test::windows_made();
  dtpack::test::newest_window() = *window;
  return code;
}

int MPI_Put(const void* origin, int count, MPI_Datatype datatype, int rank, MPI_Aint displacement,
            int target_count, MPI_Datatype target_datatype, MPI_Win window) {
  ++dtpack::test::one_sided_calls();
  return PMPI_Put(origin, count, datatype, rank, displacement, target_count, target_datatype,
                  window);
}

int MPI_Get(void* origin, int count, MPI_Datatype datatype, int rank, MPI_Aint displacement,
            int target_count, MPI_Datatype target_datatype, MPI_Win window) {
  ++dtpack::test::one_sided_calls();
  return PMPI_Get(origin, count, datatype, rank, displacement, target_count, target_datatype,
                  window);
}

int MPI_Accumulate(const void* origin, int count, MPI_Datatype datatype, int rank,
                   MPI_Aint displacement, int target_count, MPI_Datatype target_datatype, MPI_Op op,
                   MPI_Win window) {
  ++dtpack::test::one_sided_calls();
  return PMPI_Accumulate(origin, count, datatype, rank, displacement, target_count, target_datatype,
                         op, window);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
