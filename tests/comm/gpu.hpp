// What differs between a real GPU and the emulator.
#pragma once

#include <memory>

namespace dtpack::test {

/// While the result lives, MPI may be given device memory. Null if this MPI cannot take it.
[[nodiscard]] std::shared_ptr<const void> let_mpi_reach_device();

}  // namespace dtpack::test
