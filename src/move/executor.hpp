#pragma once

#include <optional>
#include <string_view>

#include "dtpack/move.hpp"

namespace dtpack::detail {

/// The GPU that holds the view, or -1 if any GPU reaches it.
[[nodiscard]] int holding_device(const View& view);

/// The GPU that a move between two views runs on (-1 for the current one), or none for the host.
/// Refuses a pair that no executor reaches both of.
[[nodiscard]] std::optional<int> choose_device(std::string_view call, const View& source,
                                               const View& destination, Stream stream);

}  // namespace dtpack::detail
