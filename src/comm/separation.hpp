// Whether the many views of one call keep out of each other's way.
#pragma once

#include <span>
#include <string_view>

#include "dtpack/view.hpp"

namespace dtpack::detail {

// Both refuse what a glance proves, or exactly if `checked`.

void require_separate_destinations(std::string_view call, std::span<const View> destinations,
                                   bool checked);

/// Refuses a source that shares bytes with a destination.
void require_sources_unwritten(std::string_view call, std::span<const View> sources,
                               std::span<const View> destinations, bool checked);

}  // namespace dtpack::detail
