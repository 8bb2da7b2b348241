// What two ranks of one machine commonly send each other: parts of float32 arrays.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "dtpack/type.hpp"

namespace dtpack::bench {

/// Some regions of an array, and the loops that a user would write to pack them.
struct Layout {
  std::vector<Type> regions;
  std::function<void(const float* array, float* packed)> pack{};  ///< Empty if there are no loops.
  std::function<void(const float* packed, float* array)> unpack{};

  /// All the regions as one type.
  [[nodiscard]] Type whole() const;
};

struct NamedLayout {
  std::string_view name;
  Layout (*make)();
};

[[nodiscard]] std::span<const NamedLayout> float_layouts();

}  // namespace dtpack::bench
