// Making new NCCL communicators, whose ranks find one another through a Bootstrap.
#pragma once

#include <memory>

#include "comm/backend.hpp"

namespace dtpack::nccl {

/// Where a rank stands in a communicator that is to be made.
struct Membership {
  int rank;
  int size;
  int leader;  ///< The rank of the bootstrap that becomes rank 0.
};

/// Collective over `all`, whose ranks may join different communicators. A `gpu` of -1 is the
/// current one.
[[nodiscard]] std::shared_ptr<detail::Backend> connect(Bootstrap& all, const Membership& member,
                                                       int gpu);

}  // namespace dtpack::nccl
