#include "external32/swapped_type.hpp"

#include "external32/codec.hpp"
#include "type/node.hpp"

namespace dtpack::external32 {
namespace {

using detail::Node;

struct Swapped {
  Type type;
};

void list_bytes_in_reverse(const Codec& codec, Node& node) {
  const std::int64_t part_bytes = codec.native_bytes / codec.parts;
  node.count = codec.native_bytes;
  node.members = {byte};
  for (std::int64_t i = 0; i < codec.native_bytes; ++i) {
    node.displacements.push_back(i - i % part_bytes + (part_bytes - 1 - i % part_bytes));
  }
}

void copy_blocks(const Node& original, Node& node) {
  node.count = original.count;
  node.block_length = original.block_length;
  node.stride = original.stride;
  node.unit_bytes = original.unit_bytes;
  node.lengths = original.lengths;
  node.displacements = original.displacements;
  for (const Type& member : original.members) node.members.push_back(swapped_type(member));
}

// Built without the constructors, whose default bounds would follow the alignment of bytes.
Type make_swapped(const Node& original) {
  auto node = std::make_unique<Node>();
  node->constructor = detail::Constructor::structure;
  if (original.is_scalar()) {
    list_bytes_in_reverse(codec_of(original.summary.basic.value_or(Basic::byte)), *node);
  } else {
    copy_blocks(original, *node);
  }
  node->depth = original.depth + 1;
  node->summary = original.summary;
  node->summary.elements = original.summary.size;
  node->summary.basic = Basic::byte;
  return detail::TypeAccess::adopt(std::move(node));
}

}  // namespace

Type swapped_type(const Type& type) {
  const bool holds_only_single_bytes = type.size() == type.elements();
  if (holds_only_single_bytes) return type;
  const Node& node = detail::node_of(type);
  return node.attachments.get<Swapped>([&] { return Swapped{make_swapped(node)}; }).type;
}

}  // namespace dtpack::external32
