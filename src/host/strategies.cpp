#include "host/strategies.hpp"

#include <optional>

#include "host/line.hpp"

namespace dtpack::host {
namespace {

using detail::Nest;

/// The innermost long axis, if what it repeats is a few fields or a few short blocks.
std::optional<std::size_t> axis_of_elements(const Nest& nest, std::int64_t outer_count,
                                            const Tuning& tuning) {
  std::int64_t fields = nest.leaf.is_block() ? 1 : nest.leaf.segments->count();
  const std::int64_t longest_mean = nest.leaf.is_block() ? short_block_bytes : long_field_bytes;
  if (nest.leaf.bytes / fields > longest_mean) return std::nullopt;
  for (std::size_t d = nest.axes.size(); d-- > 0 && fields <= max_fields;) {
    const std::int64_t count = d == 0 ? outer_count : nest.axes[d].count;
    if (count >= tuning.fields_min_count) return fields > 1 ? std::optional(d) : std::nullopt;
    fields *= count;
  }
  return std::nullopt;
}

}  // namespace

Choice choose_strategy(const Nest& nest, std::int64_t outer_count, const Tuning& tuning) {
  if (nest.axes.size() > (nest.leaf.is_block() ? 1 : 0)) {
    if (const auto axis = transposed_axis(nest, outer_count, tuning))
      return {Strategy::tiles, *axis};
    if (const auto axis = axis_of_elements(nest, outer_count, tuning))
      return {Strategy::fields, *axis};
  }
  return {nest.leaf.is_block() ? Strategy::lines : Strategy::segments};
}

void move_lines(const Context& context, const Box& box) {
  const std::span<const Step> outer = box.steps.first(box.steps.size() - 1);
  const Line line(context, box.steps.back(), box.leaf.bytes);
  if (!outer.empty() && line.spans(outer.back())) {
    return for_each_position(outer.first(outer.size() - 1), box.memory, box.packed,
                             [&](std::byte* memory, std::byte* packed) {
                               line.move_plane({memory, packed}, outer.back());
                             });
  }
  for_each_with_next(outer, {box.memory, box.packed},
                     [&](Place place, Place next) { line.move(place, next); });
}

void move_segments(const Context& context, const Box& box) {
  const detail::Segments& segments = *box.leaf.segments;
  const SegmentsMover mover(context, segments);
  for_each_position(box.steps, box.memory, box.packed, [&](std::byte* memory, std::byte* packed) {
    mover.move(memory, packed, 0, segments.count());
  });
}

}  // namespace dtpack::host
