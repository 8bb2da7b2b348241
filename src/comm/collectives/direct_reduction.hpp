#pragma once

#include <optional>
#include <string_view>

#include "comm/comm_state.hpp"

namespace dtpack::detail {

/// Planning a small reduction takes longer than running it through shared memory. This runs the
/// commonest kind without a plan, to its end: of one host view, among a few ranks of one machine.
/// Its messages are a SmallReduction's, so the other ranks may have planned theirs.
/// @returns false, having done nothing, for any other call, valid or not.
[[nodiscard]] bool try_direct_reduction(CommState& comm, std::string_view call, const View& data,
                                        std::optional<int> root, Op op,
                                        const ReduceOptions& options);

}  // namespace dtpack::detail
