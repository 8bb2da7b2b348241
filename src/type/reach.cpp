#include "type/reach.hpp"

#include <algorithm>
#include <array>

namespace dtpack::detail {
namespace {

template <class Lengths, class Displacements>
std::optional<Reach> reach_of_blocks(const Node& node, Lengths lengths,
                                     Displacements displacements) {
  const std::int64_t unit = node.unit_bytes;
  const std::int64_t extent = node.member(0).extent();
  Reach reach;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const std::int64_t length = lengths[i];
    if (length == 0) continue;
    std::int64_t first = 0;
    std::int64_t last = 0;
    if (__builtin_mul_overflow(std::int64_t{displacements[i]}, unit, &first) ||
        __builtin_mul_overflow(length - 1, extent, &last) ||
        __builtin_add_overflow(first, last, &last) ||
        __builtin_add_overflow(reach.repetitions, length, &reach.repetitions)) {
      return std::nullopt;
    }
    reach.lowest = std::min(reach.lowest, extent < 0 ? last : first);
    reach.highest = std::max(reach.highest, extent < 0 ? first : last);
  }
  return reach;
}

/// Of blocks of one length, only the outermost two count.
std::optional<Reach> reach_of_equal_blocks(const Node& node) {
  const auto outermost = node.displacements.visit([](auto displacements) {
    auto lowest = displacements[0];
    auto highest = displacements[0];
    for (const auto displacement : displacements) {
      lowest = std::min(lowest, displacement);
      highest = std::max(highest, displacement);
    }
    return std::array<std::int64_t, 2>{lowest, highest};
  });
  auto reach = reach_of_blocks(node, std::array{node.block_length, node.block_length}, outermost);
  if (!reach || __builtin_mul_overflow(node.count, node.block_length, &reach->repetitions)) {
    return std::nullopt;
  }
  return reach;
}

}  // namespace

std::optional<Reach> reach_of(const Node& node) {
  if (node.lengths.empty()) return reach_of_equal_blocks(node);
  return node.lengths.visit([&](auto lengths) {
    return node.displacements.visit(
        [&](auto displacements) { return reach_of_blocks(node, lengths, displacements); });
  });
}

}  // namespace dtpack::detail
