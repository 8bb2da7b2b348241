#include "pmpi/failures.hpp"

#include <cstdio>

namespace dtpack::pmpi {

int report(MPI_Comm comm, const std::exception& failure) {
  if (const auto* raised = dynamic_cast<const RaisedError*>(&failure)) return raised->code;
  // An error code cannot carry the cause.
  std::fprintf(stderr, "dtpack: %s\n", failure.what());
  PMPI_Comm_call_errhandler(comm, MPI_ERR_OTHER);
  return MPI_ERR_OTHER;
}

}  // namespace dtpack::pmpi
