#pragma once

#include <mpi.h>

#include <memory>

#include "comm/transport.hpp"

namespace dtpack::mpi {

[[nodiscard]] std::shared_ptr<const detail::Transport> make_transport(MPI_Comm communicator,
                                                                      const CommOptions& options);

}  // namespace dtpack::mpi
