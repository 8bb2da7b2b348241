#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "comm/collectives/host_collectives.hpp"
#include "comm/exchange/pattern.hpp"
#include "dtpack/patterns.hpp"

namespace dtpack::detail {

/// All of one rank's planning of a halo, short of setting the Exchange up. It is collective.
/// `cartesian` gives the grid and the periods where the options do not.
[[nodiscard]] Pattern plan_halo(UnevenBootstrap& ranks, Views fields, const HaloOptions& options,
                                const std::function<std::optional<CartesianGrid>()>& cartesian = {},
                                std::string_view names = {});

/// `halo` for a caller whose fields have names, which the ranks must have alike.
[[nodiscard]] Exchange halo_of_named_fields(const Comm& comm, Views fields, std::string_view names,
                                            const HaloOptions& options);

}  // namespace dtpack::detail
