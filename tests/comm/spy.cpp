#include "spy.hpp"

#include <utility>

using dtpack::test::Spy;

namespace {

/// Gives the count that MPI is to get.
int note_send(const void* address, int count, MPI_Datatype datatype) {
  Spy::sent_address = address;
  Spy::sent_datatype = datatype;
  return std::exchange(Spy::spoil_next_send, false) ? -1 : count;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
int MPI_Isend(const void* address, int count, MPI_Datatype datatype, int peer, int tag,
              MPI_Comm communicator, MPI_Request* request) {
  return PMPI_Isend(address, note_send(address, count, datatype), datatype, peer, tag, communicator,
                    request);
}

int MPI_Irecv(void* address, int count, MPI_Datatype datatype, int peer, int tag,
              MPI_Comm communicator, MPI_Request* request) {
  Spy::received_datatype = datatype;
  return PMPI_Irecv(address, count, datatype, peer, tag, communicator, request);
}

int MPI_Comm_set_errhandler(MPI_Comm communicator, MPI_Errhandler handler) {
  ++Spy::handler_changes;
  return PMPI_Comm_set_errhandler(communicator, handler);
}

int MPI_Send(const void* address, int count, MPI_Datatype datatype, int peer, int tag,
             MPI_Comm communicator) {
  return PMPI_Send(address, note_send(address, count, datatype), datatype, peer, tag, communicator);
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
