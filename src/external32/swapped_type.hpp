#pragma once

#include "dtpack/type.hpp"

namespace dtpack::external32 {

/// `type` with each number spelled out as its bytes in reverse, so that an ordinary pack of it
/// swaps them. It has the same size and bounds, and is cached with `type`.
[[nodiscard]] Type swapped_type(const Type& type);

}  // namespace dtpack::external32
