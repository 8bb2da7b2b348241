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
template <class Entry>
std::size_t regular_group_length(std::span<const Entry> offsets) {
  const auto continues = [&, stride = offsets[1]](std::size_t i) {
    return std::int64_t{offsets[i]} - offsets[i - 1] == stride;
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
void recognise_loops(Run& run, CompactList& offsets) {
  while (offsets.size() > 1) {
    const auto length = static_cast<std::int64_t>(
        offsets.visit([](auto entries) { return regular_group_length(entries); }));
    if (length == 1) return;
    run = repeat(std::move(run), length, offsets[1]);
    offsets = CompactList::of(offsets.size() / length,
                              [&](std::int64_t group) { return offsets[group * length]; });
  }
}

bool mostly_touch(const CompactList& offsets, std::int64_t block_bytes) {
  return offsets.visit([block_bytes](auto entries) {
    std::size_t segments = 1;
    for (std::size_t i = 1; i < entries.size(); ++i) {
      segments += entries[i - 1] + block_bytes != entries[i] ? 1 : 0;
      if (segments * blocks_per_segment > entries.size()) return false;
    }
    return true;
  });
}

}  // namespace

Run repeat(Run run, std::int64_t count, std::int64_t stride_bytes) {
  if (!absorb_loop(count, stride_bytes, run.axes.empty() ? nullptr : run.axes.data(), run.leaf)) {
    run.axes.insert(run.axes.begin(), {count, stride_bytes, nullptr});
  }
  run.bytes *= count;
  return run;
}

Run place(Run run, CompactList offsets, TableStore& store) {
  recognise_loops(run, offsets);
  if (offsets.size() == 1) return run;
  if (run.nest().is_dense() && mostly_touch(offsets, run.bytes)) {
    BlockList blocks;
    for (std::int64_t i = 0; i < offsets.size(); ++i)
      blocks.add(run.offset + offsets[i], run.bytes);
    return blocks.take(store);
  }
  run.bytes *= offsets.size();
  run.axes.insert(run.axes.begin(), store.gather(std::move(offsets)));
  return run;
}

void BlockList::reserve(std::int64_t blocks) {
  offsets_.reserve(blocks);
  starts_.reserve(blocks + 1);
}

void BlockList::add(const Nest& nest, const TableStore& store) {
  store.require_room(block_count(nest) + offsets_.size());
  if (empty()) reserve(block_count(nest));
  for_each_block(nest, 0, nest.bytes, [this](std::int64_t offset, std::int64_t length) {
    add(offset, length);
    return true;
  });
}

Run BlockList::take(TableStore& store) {
  BlockList all = std::exchange(*this, {});
  all.starts_.push_back(all.bytes_);
  const std::int64_t length = all.starts_[1];
  const bool are_equal = all.starts_.visit([length](auto starts) {
    const auto differs = [length](std::int64_t a, std::int64_t b) { return b - a != length; };
    return std::adjacent_find(starts.begin(), starts.end(), differs) == starts.end();
  });
  if (are_equal) {
    return place({.offset = all.origin_, .bytes = length, .leaf = {.bytes = length}},
                 std::move(all.offsets_), store);
  }
  Run run = store.segments(std::move(all.offsets_), std::move(all.starts_));
  run.offset = all.origin_;
  return run;
}

}  // namespace dtpack::detail
