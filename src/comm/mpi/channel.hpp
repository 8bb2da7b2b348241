#pragma once

#include <mpi.h>

#include <memory>
#include <string_view>

#include "comm/channel.hpp"

namespace dtpack::mpi {

/// A channel on a communicator whose errors return or, if it `duplicates`, on its own copy of it.
[[nodiscard]] std::unique_ptr<detail::Channel> make_channel(std::string_view call,
                                                            MPI_Comm communicator, bool duplicates);

}  // namespace dtpack::mpi
