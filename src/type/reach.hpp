#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "type/node.hpp"

namespace dtpack::detail {

/// How often a list repeats its one member, and the extreme displacements at which it does, in
/// bytes.
struct Reach {
  std::int64_t repetitions = 0;
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::int64_t highest = std::numeric_limits<std::int64_t>::min();
};

/// The quick way through a list of millions of entries. Gives nothing if a number overflows.
[[nodiscard]] std::optional<Reach> reach_of(const Node& node);

}  // namespace dtpack::detail
