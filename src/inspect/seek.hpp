// Finding a packed byte or an element in a type, in time logarithmic in each level's blocks.
#pragma once

#include <cstdint>

#include "type/node.hpp"

namespace dtpack::detail {

/// What a position in a typemap counts.
enum class Measure : std::uint8_t { bytes, elements };

/// The position at which a block starts; for `node.count`, the total.
[[nodiscard]] std::int64_t block_start(const Node& node, std::int64_t block, Measure measure);

/// The block that holds `position`, which must be less than the total.
[[nodiscard]] std::int64_t block_at(const Node& node, std::int64_t position, Measure measure);

struct Element {
  Basic basic;
  std::int64_t displacement;
  std::int64_t index;
};

/// The basic element that holds `position` in repetitions of `type`, which must have data.
[[nodiscard]] Element element_at(const Type& type, std::int64_t position, Measure measure);

/// `base + count * stride`. The displacement of data always fits, but a partial sum on the way down
/// to it may not, so this wraps.
[[nodiscard]] inline std::int64_t displace(std::int64_t base, std::int64_t stride,
                                           std::int64_t count = 1) {
  using Bits = std::uint64_t;
  return static_cast<std::int64_t>(Bits(base) + Bits(count) * Bits(stride));
}

}  // namespace dtpack::detail
