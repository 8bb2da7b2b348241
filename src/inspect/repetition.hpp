#pragma once

#include <cstdint>
#include <string_view>

#include "dtpack/type.hpp"
#include "type/require.hpp"

namespace dtpack::detail {

/// Requires that `count` repetitions of `type` have a size.
inline void require_repeatable(std::string_view call, const char* argument, const Type& type,
                               std::int64_t count) {
  require_non_negative(call, argument, count);
  static_cast<void>(Checked{call}.multiply(count, type.size()));
}

}  // namespace dtpack::detail
