#include "plan/passes.hpp"

#include <algorithm>
#include <utility>

#include "plan/blocks.hpp"
#include "plan/layout.hpp"

namespace dtpack::detail {
namespace {

/// A segment costs about this many gathered blocks, in table bytes and in time.
constexpr std::size_t blocks_per_segment = 4;

/// The length of the equal, evenly spaced groups that `offsets` consists of; 1 if there are none.
std::size_t regular_group_length(const std::vector<std::int64_t>& offsets) {
  const auto continues = [&, stride = offsets[1] - offsets[0]](std::size_t i) {
    return offsets[i] - offsets[i - 1] == stride;
  };
  std::size_t length = 2;
  while (length < offsets.size() && continues(length)) ++length;
  if (offsets.size() % length != 0) return 1;
  for (std::size_t first = length; first < offsets.size(); first += length) {
    for (std::size_t i = first + 1; i < first + length; ++i) {
      if (!continues(i)) return 1;
    }
  }
  return length;
}

/// Moves each regular level of `offsets` into `run` as a loop, leaving the first of each group.
void recognise_loops(Run& run, std::vector<std::int64_t>& offsets) {
  while (offsets.size() > 1) {
    const std::size_t length = regular_group_length(offsets);
    if (length == 1) return;
    run = repeat(std::move(run), static_cast<std::int64_t>(length), offsets[1] - offsets[0]);
    const std::size_t groups = offsets.size() / length;
    for (std::size_t group = 0; group < groups; ++group) offsets[group] = offsets[group * length];
    offsets.resize(groups);
  }
}

bool mostly_touch(const std::vector<std::int64_t>& offsets, std::int64_t block_bytes) {
  std::size_t segments = 1;
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    segments += offsets[i] - offsets[i - 1] != block_bytes ? 1 : 0;
  }
  return segments * blocks_per_segment <= offsets.size();
}

}  // namespace

Run repeat(Run run, std::int64_t count, std::int64_t stride_bytes) {
  if (!absorb_loop(count, stride_bytes, run.axes.empty() ? nullptr : run.axes.data(), run.leaf)) {
    run.axes.insert(run.axes.begin(), {count, stride_bytes, nullptr});
  }
  run.bytes *= count;
  return run;
}

Run place(Run run, std::vector<std::int64_t> offsets, TableStore& store) {
  recognise_loops(run, offsets);
  if (run.nest().is_dense() && mostly_touch(offsets, run.bytes)) {
    BlockList blocks;
    for (const std::int64_t offset : offsets) blocks.add(run.offset + offset, run.bytes);
    return blocks.take(store);
  }
  run.offset += offsets.front();
  if (offsets.size() > 1) {
    run.axes.insert(run.axes.begin(), store.gather(offsets));
    run.bytes *= std::ssize(offsets);
  }
  return run;
}

void BlockList::add(const Nest& nest, const TableStore& store) {
  store.require_room(block_count(nest) + std::ssize(offsets_));
  for_each_block(nest, 0, nest.bytes, [this](std::int64_t offset, std::int64_t length) {
    add(offset, length);
    return true;
  });
}

Run BlockList::take(TableStore& store) {
  std::vector<std::int64_t> offsets = std::exchange(offsets_, {});
  const std::vector<std::int64_t> starts = std::exchange(starts_, {0});
  const std::int64_t length = starts[1];
  const auto differs = [length](std::int64_t a, std::int64_t b) { return b - a != length; };
  if (std::ranges::adjacent_find(starts, differs) != starts.end()) {
    return store.segments(offsets, starts);
  }
  return place({.bytes = length, .leaf = {.bytes = length}}, std::move(offsets), store);
}

}  // namespace dtpack::detail
