// Cuts a byte window into whole boxes and at most two partial blocks, and moves each.
#include "host/transfer.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "host/line.hpp"
#include "host/strategies.hpp"

namespace dtpack::host {
namespace {

using detail::Nest;

void move_range(const Context& context, const Nest& nest, std::byte* memory, std::byte* packed,
                std::int64_t begin, std::int64_t end);

void move_box(const Context& context, const Nest& nest, const Box& box) {
  if (nest.leaf.runs != nullptr) {
    const Nest leaf{.bytes = nest.leaf.bytes, .leaf = nest.leaf};
    return for_each_position(box.steps, box.memory, box.packed,
                             [&](std::byte* memory, std::byte* packed) {
                               move_range(context, leaf, memory, packed, 0, leaf.bytes);
                             });
  }
  const auto [strategy, axis] = choose_strategy(nest, box.steps[0].count, context.tuning);
  switch (strategy) {
    case Strategy::lines:
      return move_lines(context, box);
    case Strategy::tiles:
      return move_tiles(context, box, axis);
    case Strategy::fields:
      return move_fields(
          context, box, axis,
          {0, box.steps[axis].packed_stride, nest.axes.subspan(axis + 1), nest.leaf});
    case Strategy::segments:
      return move_segments(context, box);
  }
}

/// Moves `count` whole iterations of the outermost axis. `packed` is where iteration `first` goes.
void move_iterations(const Context& context, const Nest& nest, std::byte* memory, std::byte* packed,
                     std::int64_t first, std::int64_t count) {
  std::array<Step, detail::max_axes> steps;  // NOLINT(*-member-init): filled as far as it is read
  std::int64_t packed_stride = nest.leaf.bytes;
  for (std::size_t d = nest.axes.size(); d-- > 0;) {
    const detail::Axis& axis = nest.axes[d];
    steps[d] = {axis.count, axis.stride_bytes, packed_stride, axis.table, 0};
    packed_stride *= axis.count;
  }
  steps[0].count = count;
  steps[0].first_entry = first;
  move_box(context, nest,
           {{steps.data(), nest.axes.size()},
            nest.leaf,
            memory + first * steps[0].memory_stride,
            packed});
}

/// Splits [begin, end) into a partial first item, whole items and a partial last item.
/// `start(i)` is item i's packed offset, and `first` and `last` hold the window's two end bytes.
template <class Start, class Partial, class Whole>
void split_window(std::int64_t begin, std::int64_t end, std::int64_t first, std::int64_t last,
                  const Start& start, const Partial& partial, const Whole& whole) {
  const auto cut = [&](std::int64_t item) {
    partial(item, std::max(begin, start(item)) - start(item),
            std::min(end, start(item + 1)) - start(item));
  };
  if (begin > start(first)) cut(first++);
  const bool ends_inside = first <= last && end < start(last + 1);
  const std::int64_t whole_end = ends_inside ? last : last + 1;
  if (first < whole_end) whole(first, whole_end);
  if (ends_inside) cut(last);
}

void move_axis_range(const Context& context, const Nest& nest, std::byte* memory, std::byte* packed,
                     std::int64_t begin, std::int64_t end) {
  const Nest inner = nest.inner();
  const auto start = [&](std::int64_t iteration) { return iteration * inner.bytes; };
  split_window(
      begin, end, begin / inner.bytes, (end - 1) / inner.bytes, start,
      [&](std::int64_t iteration, std::int64_t from, std::int64_t to) {
        move_range(context, inner, memory + nest.axes[0].offset(iteration),
                   packed + (start(iteration) + from - begin), from, to);
      },
      [&](std::int64_t first, std::int64_t past) {
        move_iterations(context, nest, memory, packed + (start(first) - begin), first,
                        past - first);
      });
}

void move_segments_range(const Context& context, const detail::Segments& segments,
                         std::byte* memory, std::byte* packed, std::int64_t begin,
                         std::int64_t end) {
  const auto start = [&](std::int64_t segment) { return segments.starts[segment]; };
  split_window(
      begin, end, segments.starts.floor_index(begin), segments.starts.floor_index(end - 1), start,
      [&](std::int64_t segment, std::int64_t from, std::int64_t to) {
        move_block(context, memory + segments.offsets[segment] + from,
                   packed + (start(segment) + from - begin), to - from);
      },
      [&](std::int64_t first, std::int64_t past) {
        SegmentsMover(context, segments).move(memory, packed + (start(first) - begin), first, past);
      });
}

void move_runs_range(const Context& context, const detail::Runs& runs, std::byte* memory,
                     std::byte* packed, std::int64_t begin, std::int64_t end) {
  for (std::int64_t i = runs.starts.floor_index(begin); runs.starts[i] < end; ++i) {
    const Nest run = runs.items[i].nest();
    const std::int64_t from = std::max<std::int64_t>(begin - runs.starts[i], 0);
    move_range(context, run, memory + run.offset, packed + (runs.starts[i] + from - begin), from,
               std::min(end - runs.starts[i], run.bytes));
  }
}

/// `memory` is where the nest's first byte lies, and `packed` where byte `begin` goes.
void move_range(const Context& context, const Nest& nest, std::byte* memory, std::byte* packed,
                std::int64_t begin, std::int64_t end) {
  if (!nest.axes.empty()) {
    if (end - begin < nest.bytes) return move_axis_range(context, nest, memory, packed, begin, end);
    return move_iterations(context, nest, memory, packed, 0, nest.axes[0].count);
  }
  if (nest.leaf.segments != nullptr) {
    return move_segments_range(context, *nest.leaf.segments, memory, packed, begin, end);
  }
  if (nest.leaf.runs != nullptr) {
    return move_runs_range(context, *nest.leaf.runs, memory, packed, begin, end);
  }
  move_block(context, memory + begin, packed, end - begin);
}

[[gnu::always_inline]] inline void move_all(const Context& context,
                                            const detail::Transfer& transfer) {
  const Nest& nest = transfer.nest;
  const bool is_one_line =
      nest.axes.size() == 1 && nest.leaf.is_block() && transfer.end - transfer.begin == nest.bytes;
  if (!is_one_line) {
    return move_range(context, nest, transfer.memory, transfer.packed, transfer.begin,
                      transfer.end);
  }
  // Most small moves are one line, and for them the general walk would be most of the cost.
  const detail::Axis& axis = nest.axes[0];
  Line(context, {axis.count, axis.stride_bytes, nest.leaf.bytes, axis.table, 0}, nest.leaf.bytes)
      .move(transfer.memory, transfer.packed, 0, axis.count);
}

}  // namespace

void run(const detail::Transfer& transfer, const Tuning& tuning) {
  const bool streaming = should_stream(transfer.end - transfer.begin, tuning);
  // A window is one of many, so it is the whole layout that must fit the cache.
  const bool fetches = should_fetch(transfer.nest, tuning);
  move_all({transfer.direction, streaming, tuning, nullptr, fetches}, transfer);
  if (streaming) hwy::FlushStream();
}

void combine(const detail::Transfer& transfer, const Combiner& combiner) {
  move_all({transfer.direction, false, default_tuning, &combiner}, transfer);
}

}  // namespace dtpack::host
