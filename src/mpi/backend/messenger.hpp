// The caller's own messages. Each is one ordinary MPI message on the caller's communicator.
#pragma once

#include <mpi.h>

#include <memory>

#include "comm/backend.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {

/// It is local.
[[nodiscard]] std::unique_ptr<detail::Messenger> make_messenger(
    const BorrowedCommunicator& communicator, bool cuda_aware);

[[nodiscard]] int largest_tag(MPI_Comm communicator);

}  // namespace dtpack::mpi
