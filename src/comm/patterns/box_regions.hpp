// Turning transfers between boxes into an Exchange's regions.
#pragma once

#include <optional>
#include <vector>

#include "comm/exchange/pattern.hpp"
#include "comm/patterns/matching.hpp"

namespace dtpack::detail {

/// Whether elements of one type can become the other's, with `convert` or without.
[[nodiscard]] bool can_serve(const ElementType& held, const ElementType& wanted, bool convert);

/// The pattern of this rank's `transfers`, whose boxes on this rank are `arrays`. With `op`
/// replace, it leaves out what is in its place already.
[[nodiscard]] Pattern make_regions(int rank, std::vector<BoxTransfer> transfers,
                                   PlannedArrays arrays, Op op);

/// The same for transfers within this rank's `fields`, which are to run as a step of their own.
[[nodiscard]] OwnMoves make_own_moves(std::vector<BoxTransfer> transfers, Views fields);

}  // namespace dtpack::detail
