#include "cli/mpi_info.hpp"

namespace dtpack::cli {

std::string mpi_info() { return "none (this build has no MPI)"; }

}  // namespace dtpack::cli
