#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "host/box.hpp"

namespace dtpack::host {

enum class Strategy : std::uint8_t {
  lines,     ///< The innermost axis by one kernel: wide copies, fixed-width moves or shuffles.
  tiles,     ///< The innermost axis together with the one that is fastest in memory.
  fields,    ///< An element of a few short blocks: several words of each in a pass.
  segments,  ///< Each repetition of a table of segments.
};

struct Choice {
  Strategy strategy;
  std::size_t axis = 0;  ///< For tiles, the one fastest in memory; for fields, the elements'.
};

/// For axes over a block or segments. `outer_count` stands in for the first axis's count.
[[nodiscard]] Choice choose_strategy(const detail::Nest& nest, std::int64_t outer_count,
                                     const Tuning& tuning);

/// The axis that is fastest in memory, if the nest is a transpose that tiles suit.
[[nodiscard]] std::optional<std::size_t> transposed_axis(const detail::Nest& nest,
                                                         std::int64_t outer_count,
                                                         const Tuning& tuning);

void move_lines(const Context& context, const Box& box);
void move_tiles(const Context& context, const Box& box, std::size_t fast_axis);
/// `element` is what one iteration of `axis` holds.
void move_fields(const Context& context, const Box& box, std::size_t axis,
                 const detail::Nest& element);
/// The same for a box of blocks that has gaps on its packed side too.
void move_inner_steps_as_fields(const Context& context, const Box& box, std::size_t axis);
void move_segments(const Context& context, const Box& box);

}  // namespace dtpack::host
