#pragma once

#include <span>

#include "comm/comm_state.hpp"
#include "mpi/window/access.hpp"

namespace dtpack::detail {

/// Refuses an epoch whose result in this rank's memory would depend on the order of its accesses,
/// or on an operation in flight. That memory is touched by the accesses to its window, and by the
/// local views of its `own`.
void require_no_conflict(const CommState& comm, std::span<const Access> own,
                         std::span<const IncomingAccess> incoming);

/// Whether the views are known to share a byte. Run-time indices count if they have been copied.
[[nodiscard]] bool surely_overlap(const View& a, const View& b);

}  // namespace dtpack::detail
