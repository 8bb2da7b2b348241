#include "spy.hpp"

#include <utility>

using dtpack::test::Spy;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
int MPI_Send(const void* address, int count, MPI_Datatype datatype, int peer, int tag,
             MPI_Comm communicator) {
  Spy::sent_address = address;
  Spy::sent_datatype = datatype;
  if (std::exchange(Spy::spoil_next_send, false)) count = -1;
  return PMPI_Send(address, count, datatype, peer, tag, communicator);
}

int MPI_Type_create_resized(MPI_Datatype old, MPI_Aint lb, MPI_Aint extent, MPI_Datatype* made) {
  ++Spy::resizes;
  if (std::exchange(Spy::spoil_next_resize, false)) ++extent;
  return PMPI_Type_create_resized(old, lb, extent, made);
}

int MPI_Type_commit(MPI_Datatype* datatype) {
  ++Spy::commits;
  return PMPI_Type_commit(datatype);
}

int MPI_Type_free(MPI_Datatype* datatype) {
  ++Spy::frees;
  return PMPI_Type_free(datatype);
}

int MPI_Type_size_x(MPI_Datatype datatype, MPI_Count* size) {
  ++Spy::measurements;
  return PMPI_Type_size_x(datatype, size);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
