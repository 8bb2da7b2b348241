#pragma once

#include <span>

#include "comm/comm_state.hpp"
#include "move/placement.hpp"
#include "mpi/window/access.hpp"

namespace dtpack::detail {

/// It is collective, and carries out those of an epoch's accesses that their targets apply. The
/// data moves in chunks like any other.
void apply_deferred(CommState& comm, const Placement& placement, std::span<const Access> own,
                    std::span<const IncomingAccess> incoming);

}  // namespace dtpack::detail
