#pragma once

#include <cstddef>
#include <cstdint>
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
};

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

/// Moves equal blocks along one step, with a kernel that is chosen once.
class Line {
 public:
  Line() = default;
  Line(const Context& context, const Step& step, std::int64_t bytes)
      : step_(step),
        bytes_(bytes),
        packs_(context.direction == Direction::pack),
        combiner_(context.combiner) {
    if (combiner_ != nullptr) return;
    if (step.table != nullptr) {
      gather_ = gather_kernel(context.direction, *step.table, bytes, context.streaming);
      return;
    }
    if (step.count >= context.tuning.shuffle_min_count) {
      strided_ = shuffle_kernel(bytes, to_stride(), from_stride());
    }
    if (strided_ == nullptr) strided_ = strided_kernel(bytes, context.streaming, step.is_far());
  }

  /// Moves `count` blocks from index `first` on. The pointers are those of index 0.
  void move(std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) const {
    if (combiner_ != nullptr) return combine(memory, packed, first, count);
    packed += first * step_.packed_stride;
    if (gather_ != nullptr) {
      return gather_(memory, packed, *step_.table, step_.first_entry + first, count,
                     step_.packed_stride, bytes_);
    }
    memory += first * step_.memory_stride;
    // NOLINTNEXTLINE(*.CallAndMessage): the constructor sets one of the three
    strided_(packs_ ? packed : memory, packs_ ? memory : packed, count, to_stride(), from_stride(),
             bytes_);
  }

 private:
  void combine(std::byte* memory, const std::byte* packed, std::int64_t first,
               std::int64_t count) const {
    if (step_.memory_stride == -bytes_ && step_.packed_stride == bytes_ &&
        bytes_ == combiner_->element_bytes && combiner_->backwards != nullptr) {
      return combiner_->backwards(memory - first * bytes_, packed + first * bytes_, count);
    }
    combiner_->line(combiner_->dense, memory, packed, step_, first, count, bytes_);
  }

  [[nodiscard]] std::int64_t to_stride() const {
    return packs_ ? step_.packed_stride : step_.memory_stride;
  }
  [[nodiscard]] std::int64_t from_stride() const {
    return packs_ ? step_.memory_stride : step_.packed_stride;
  }

  Step step_{};
  std::int64_t bytes_ = 0;
  bool packs_ = false;
  const Combiner* combiner_ = nullptr;
  StridedKernel strided_ = nullptr;
  GatherKernel gather_ = nullptr;
};

/// Moves segments, with a kernel that is chosen once.
class SegmentsMover {
 public:
  SegmentsMover(const Context& context, const detail::Segments& segments)
      : segments_(segments),
        combiner_(context.combiner),
        kernel_(segments_kernel(context.direction, segments, context.streaming)) {}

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
