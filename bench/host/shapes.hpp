// The kinds of layout among the workloads, in other shapes.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "dtpack/type.hpp"

namespace dtpack::bench {

/// A layout, and what a user would write in its place. Only its outer length is not a constant.
struct LayoutWithLoop {
  using Loop = std::function<void(std::byte* data, std::byte* packed)>;

  Type type;
  Loop pack;
  Loop unpack;
};

struct Shape {
  std::string_view name;
  /// The layout with its outer dimension `scale` times as long.
  LayoutWithLoop (*make)(std::int64_t scale);

  /// It packs to tens of KiB.
  [[nodiscard]] LayoutWithLoop cached() const { return make(1); }
  /// Grown to about 48 MiB of payload or 192 MiB of span.
  [[nodiscard]] LayoutWithLoop large() const;
};

[[nodiscard]] std::span<const Shape> shapes();

/// A dense array of `sizes`, whose dimensions are visited in `order`, the last one fastest.
[[nodiscard]] Type permuted(std::span<const std::int64_t> sizes, std::span<const int> order,
                            const Type& element);

}  // namespace dtpack::bench
