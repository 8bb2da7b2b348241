#pragma once

#include <string>

#include "plan/plan.hpp"

namespace dtpack::detail {

/// A line for each axis and leaf, indented by depth. Long tables and lists of runs are cut.
[[nodiscard]] std::string plan_text(const Nest& nest);

}  // namespace dtpack::detail
