#pragma once

#include <array>
#include <cstdint>

namespace dtpack::test {

/// size, lb, extent, true lb and true extent.
using Bounds = std::array<std::int64_t, 5>;

template <class TypeOrModel>
Bounds bounds_of(const TypeOrModel& type) {
  return {type.size(), type.lb(), type.extent(), type.true_lb(), type.true_extent()};
}

}  // namespace dtpack::test
