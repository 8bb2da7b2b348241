#include "emulator/control.hpp"
#include "gpu.hpp"

namespace dtpack::test {

std::shared_ptr<const void> let_mpi_reach_device() {
  return std::make_shared<emulator::ExposeDeviceMemory>();
}

}  // namespace dtpack::test
