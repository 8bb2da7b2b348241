#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "host/combiner.hpp"
#include "host/kernels.hpp"
#include "host/tuning.hpp"
#include "host/walk.hpp"

namespace dtpack::host {

/// What is the same for every part of one transfer.
struct Context {
  Direction direction;
  bool streaming;
  const Tuning& tuning;
  const Combiner* combiner;  ///< For an unpack with an op.
  bool fetches = true;       ///< The layout is probably not in a cache.
};

/// Whether a move of so many bytes should bypass the cache.
inline bool should_stream(std::int64_t bytes, const Tuning& tuning) {
  if (bytes < tuning.streaming_min_bytes) return false;
#ifdef __x86_64__
  // One core of these servers streams more slowly than it stores through the cache.
  const bool streams_slowly = __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake");
#else
  const bool streams_slowly = false;
#endif
  return tuning.streams_anywhere || !streams_slowly;
}

/// Whether a layout is so large that its kernels should fetch ahead.
inline bool should_fetch(const detail::Nest& nest, const Tuning& tuning) {
#ifdef __x86_64__
  const std::int64_t factor = __builtin_cpu_is("amd") ? amd_cached_factor : 1;
#else
  const std::int64_t factor = 1;
#endif
  return !fits_cache(block_count(nest), nest.bytes, factor * tuning.cached_bytes);
}

/// Whole repetitions of a leaf: the part of a transfer that one strategy moves.
struct Box {
  std::span<Step> steps;  ///< Outermost first. A strategy may reorder them.
  detail::Leaf leaf;
  std::byte* memory;
  std::byte* packed;
};

/// Calls `body(memory, packed)` at each combination of the steps' indices.
template <class Body>
void for_each_position(std::span<const Step> steps, std::byte* memory, std::byte* packed,
                       const Body& body) {
  if (steps.empty()) return body(memory, packed);
  const Step step = steps[0];
  for (std::int64_t i = 0; i < step.count; ++i) {
    std::byte* const inner_memory = memory + step.memory_offset(i);
    std::byte* const inner_packed = packed + i * step.packed_stride;
    if (steps.size() == 1) {
      body(inner_memory, inner_packed);
    } else {
      for_each_position(steps.subspan(1), inner_memory, inner_packed, body);
    }
  }
}

/// A position on both sides.
struct Place {
  std::byte* memory;
  std::byte* packed;
};

/// Calls `body(place, next)` at each of the same. The last is its own `next`.
template <class Body>
void for_each_with_next(std::span<const Step> steps, Place start, const Body& body) {
  std::optional<Place> waiting;
  for_each_position(steps, start.memory, start.packed, [&](std::byte* memory, std::byte* packed) {
    if (waiting) body(*waiting, Place{memory, packed});
    waiting = {memory, packed};
  });
  if (waiting) body(*waiting, *waiting);
}

/// How many positions the steps have.
inline std::int64_t position_count(std::span<const Step> steps) {
  std::int64_t count = 1;
  for (const Step& step : steps) count *= step.count;
  return count;
}

inline void move_block(const Context& context, std::byte* memory, std::byte* packed,
                       std::int64_t bytes) {
  if (const Combiner* combiner = context.combiner)
    return combiner->dense(memory, packed, bytes / combiner->element_bytes);
  std::byte* const to = context.direction == Direction::pack ? packed : memory;
  const std::byte* const from = context.direction == Direction::pack ? memory : packed;
  if (!context.fetches) return static_cast<void>(std::memcpy(to, from, bytes));
  plane_kernel(bytes, context.streaming)(to, from, {{1, 0, 0}, {1, 0, 0}, bytes, {bytes, bytes}});
}

/// Moves segments, with a kernel that is chosen once.
class SegmentsMover {
 public:
  SegmentsMover(const Context& context, const detail::Segments& segments)
      : segments_(segments),
        combiner_(context.combiner),
        kernel_(segments_kernel(context.direction, segments, context.streaming, context.fetches)) {}

  /// `packed` is where segment `first` goes.
  void move(std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t end) const {
    if (combiner_ == nullptr) return kernel_(memory, packed, segments_, first, end);
    combiner_->segments(combiner_->dense, memory, packed, segments_, first, end);
  }

 private:
  const detail::Segments& segments_;
  const Combiner* combiner_;
  SegmentsKernel kernel_;
};

}  // namespace dtpack::host
