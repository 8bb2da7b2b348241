#include "inspect/seek.hpp"

#include <algorithm>
#include <vector>

namespace dtpack::detail {
namespace {

std::int64_t total(const Type& type, Measure measure) {
  return measure == Measure::bytes ? type.size() : type.elements();
}

bool has_equal_blocks(const Node& node) { return node.lengths.empty() && node.members.size() == 1; }

template <Measure measure>
struct BlockStarts {
  explicit BlockStarts(const Node& node) : positions(node.count + 1) {
    for (std::int64_t i = 0; i < node.count; ++i) {
      positions[i + 1] = positions[i] + node.length(i) * total(node.member(i), measure);
    }
  }

  static const std::vector<std::int64_t>& of(const Node& node) {
    return node.attachments.get<BlockStarts>([&] { return BlockStarts(node); }).positions;
  }

  std::vector<std::int64_t> positions;
};

const std::vector<std::int64_t>& block_starts(const Node& node, Measure measure) {
  return measure == Measure::bytes ? BlockStarts<Measure::bytes>::of(node)
                                   : BlockStarts<Measure::elements>::of(node);
}

}  // namespace

std::int64_t block_start(const Node& node, std::int64_t block, Measure measure) {
  if (has_equal_blocks(node)) return block * node.block_length * total(node.member(0), measure);
  return block_starts(node, measure)[block];
}

std::int64_t block_at(const Node& node, std::int64_t position, Measure measure) {
  if (has_equal_blocks(node)) return position / block_start(node, 1, measure);
  const std::vector<std::int64_t>& starts = block_starts(node, measure);
  return std::ranges::upper_bound(starts, position) - starts.begin() - 1;
}

Element element_at(const Type& type, std::int64_t position, Measure measure) {
  std::int64_t displacement = 0;
  std::int64_t index = 0;
  for (const Type* level = &type;;) {
    const std::int64_t repetition = position / total(*level, measure);
    position %= total(*level, measure);
    displacement = displace(displacement, level->extent(), repetition);
    index += repetition * level->elements();

    const Node& node = node_of(*level);
    if (node.is_scalar()) return {node.summary.basic.value_or(Basic::byte), displacement, index};
    const std::int64_t block = block_at(node, position, measure);
    position -= block_start(node, block, measure);
    displacement = displace(displacement, node.displacement_bytes(block));
    index += block_start(node, block, Measure::elements);
    level = &node.member(block);
  }
}

}  // namespace dtpack::detail
