#pragma once

#include <mpi.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "comm/collectives/agreement.hpp"
#include "comm/comm_state.hpp"

namespace dtpack::mpi {

/// Bytes for some ranks, or from them. None of the strings is empty.
using BytesByRank = std::map<int, std::string>;

/// Sends what `make` returns to ranks that do not know who will send to them. If `make` throws, all
/// ranks throw. `communicator` is the Comm's private one. The ranks must name the same `window`.
/// @returns what has arrived, or nothing if no rank has sent anything.
[[nodiscard]] std::optional<BytesByRank> sparse_all_to_all(detail::CommState& comm,
                                                           MPI_Comm communicator,
                                                           std::string_view call,
                                                           const std::function<BytesByRank()>& make,
                                                           detail::WindowClaim window = {});

}  // namespace dtpack::mpi
