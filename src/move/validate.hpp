#pragma once

#include <string_view>

#include "dtpack/view.hpp"

namespace dtpack::detail {

/// Whether `DTPACK_CHECK=1` is set. The environment is read once.
[[nodiscard]] bool checked_by_environment();

/// Refuses a view that is read-only or overlaps itself: where a cheap test proves it, or exactly
/// if `checked`. Messages start with `call`.
void require_destination(std::string_view call, const View& view, bool checked);

}  // namespace dtpack::detail
