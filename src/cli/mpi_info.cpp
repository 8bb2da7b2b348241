#include "cli/mpi_info.hpp"

#include "cli/mpi_version.hpp"
#include "dtpack/mpi.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

namespace dtpack::cli {
namespace {

constexpr const char* how_to_turn_on =
#if defined(OPEN_MPI) && defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
    "set OMPI_MCA_opal_cuda_support=1, on a machine with a GPU and its driver";
#elif defined(OPEN_MPI)
    "use an Open MPI configured --with-cuda, and set OMPI_MCA_opal_cuda_support=1";
#elif defined(MPICH)
    "use an MPICH configured --with-cuda, and set MPIR_CVAR_ENABLE_GPU=1";
#else
    "see this MPI's manual; CommOptions::cuda_aware overrides what it reports";
#endif

}  // namespace

std::string mpi_info() {
  MPI_Init(nullptr, nullptr);
  const bool is_cuda_aware = mpi_is_cuda_aware();
  MPI_Finalize();
  if (is_cuda_aware) return mpi_version() + ", CUDA-aware";
  return mpi_version() + ", not CUDA-aware, so device data is staged through pinned memory\n" +
         "       To turn it on, " + how_to_turn_on + '.';
}

}  // namespace dtpack::cli
