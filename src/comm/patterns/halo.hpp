#pragma once

#include <functional>
#include <optional>

#include "comm/collectives/host_collectives.hpp"
#include "comm/exchange/pattern.hpp"
#include "dtpack/patterns.hpp"

namespace dtpack::detail {

/// All of one rank's planning of a halo, short of setting the Exchange up. It is collective.
/// `cartesian` gives the grid and the periods where the options do not.
[[nodiscard]] Pattern plan_halo(
    UnevenBootstrap& ranks, Views fields, const HaloOptions& options,
    const std::function<std::optional<CartesianGrid>()>& cartesian = {});

}  // namespace dtpack::detail
