#include "pmpi/failures.hpp"

#include <cstdio>

#include "mpi/errors.hpp"

namespace dtpack::pmpi {

bool has_completed(int code) {
  return code == MPI_SUCCESS || mpi::class_of(code) == MPI_ERR_TRUNCATE;
}

int report(MPI_Comm comm, const std::exception& failure) {
  // An error code cannot carry the cause.
  std::fprintf(stderr, "dtpack: %s\n", failure.what());
  PMPI_Comm_call_errhandler(comm, MPI_ERR_OTHER);
  return MPI_ERR_OTHER;
}

int raise_as_mpich(MPI_Comm comm, int code) {
  if (comm == MPI_COMM_NULL) return code;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  require_success(PMPI_Comm_get_errhandler(comm, &handler));
  const bool returns = handler == MPI_ERRORS_RETURN;
  PMPI_Errhandler_free(&handler);
  PMPI_Comm_call_errhandler(comm, code);
  return returns ? code : MPI_SUCCESS;
}

}  // namespace dtpack::pmpi
