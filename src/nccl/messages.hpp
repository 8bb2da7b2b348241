// Point-to-point calls over NCCL, each of which is a group.
#pragma once

#include <memory>
#include <string_view>

#include "comm/backend.hpp"
#include "nccl/communicator.hpp"
#include "nccl/running_vote.hpp"

namespace dtpack::nccl {

[[nodiscard]] std::unique_ptr<detail::Messenger> make_messenger(Communicator& communicator,
                                                                RunningVote& vote);

/// Refuses the datatype route.
void require_route(std::string_view call, Route route);

}  // namespace dtpack::nccl
