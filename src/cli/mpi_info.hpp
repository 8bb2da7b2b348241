#pragma once

#include <string>

namespace dtpack::cli {

/// Which MPI this is, whether it is CUDA-aware, and if not, how to make it so. Only a running MPI
/// can tell, so this starts and ends it.
[[nodiscard]] std::string mpi_info();

}  // namespace dtpack::cli
