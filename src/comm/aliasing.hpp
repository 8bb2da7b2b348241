// What a source and a destination that are in flight together may share.
#pragma once

#include <string_view>

#include "dtpack/view.hpp"

namespace dtpack::detail {

/// Whether both views name the same bytes in the same order.
[[nodiscard]] bool is_same_view(const View& a, const View& b);

/// Refuses views that share a byte: where their bounds prove it, or exactly if `checked`.
void require_disjoint(std::string_view call, const View& source, const View& destination,
                      bool checked);

}  // namespace dtpack::detail
