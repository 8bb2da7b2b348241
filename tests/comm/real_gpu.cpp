#include "dtpack/mpi.hpp"
#include "gpu.hpp"

namespace dtpack::test {

std::shared_ptr<const void> let_mpi_reach_device() {
  return mpi_is_cuda_aware() ? std::make_shared<bool>() : nullptr;
}

}  // namespace dtpack::test
