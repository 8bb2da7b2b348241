#include "external32/outline.hpp"

#include <algorithm>

#include "external32/codec.hpp"
#include "type/node.hpp"

namespace dtpack::external32 {
namespace {

using detail::Node;
using detail::node_of;

Outline outline_of_scalar(Basic basic) {
  const Codec& codec = codec_of(basic);
  return {.end = {1, codec.native_bytes, codec.external_bytes},
          .host_only = codec.only_swaps ? std::nullopt : std::optional(basic)};
}

void append(Outline& outline, const Type& member, std::int64_t repetitions) {
  if (repetitions == 0) return;
  const Outline& inner = outline_of(member);
  outline.end.advance(inner.end, repetitions);
  if (!outline.host_only) outline.host_only = inner.host_only;
}

Outline make_outline(const Node& node) {
  if (node.is_scalar()) return outline_of_scalar(node.summary.basic.value_or(Basic::byte));
  Outline outline;
  if (node.summary.size == 0) return outline;
  if (node.members.size() == 1) {
    append(outline, node.members[0], node.summary.size / node.members[0].size());
    return outline;
  }
  for (std::int64_t i = 0; i < node.count; ++i) {
    outline.block_starts.push_back(outline.end);
    append(outline, node.member(i), node.length(i));
  }
  return outline;
}

}  // namespace

const Outline& outline_of(const Type& type) {
  const Node& node = node_of(type);
  return node.attachments.get<Outline>([&] { return make_outline(node); });
}

Position position_at(const Type& type, std::int64_t external_byte) {
  Position position;
  const auto remaining = [&] { return external_byte - position.external_bytes; };
  for (const Type* level = &type;;) {
    const Outline& outline = outline_of(*level);
    position.advance(outline.end, remaining() / outline.end.external_bytes);
    const Node& node = node_of(*level);
    if (remaining() == 0 || node.is_scalar()) return position;

    std::int64_t block = 0;
    if (const auto& starts = outline.block_starts; !starts.empty()) {
      const auto next =
          std::ranges::upper_bound(starts, remaining(), {}, &Position::external_bytes);
      block = next - starts.begin() - 1;
      position.advance(starts[block]);
    }
    level = &node.member(block);
  }
}

}  // namespace dtpack::external32
