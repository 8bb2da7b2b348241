#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "host/box.hpp"

namespace dtpack::host {

/// Moves equal blocks along one step, with a kernel that is chosen once.
class Line {
 public:
  Line() = default;
  /// `repeats` is how many such lines are moved one after another.
  Line(const Context& context, const Step& step, std::int64_t bytes, std::int64_t repeats = 1)
      : step_(step),
        bytes_(bytes),
        packs_(context.direction == Direction::pack),
        combiner_(context.combiner) {
    if (combiner_ != nullptr) return;
    if (step.table != nullptr) {
      gather_ = gather_kernel(context.direction, *step.table, bytes, context.streaming);
    } else if (is_far(step.memory_stride, step.count * repeats, bytes)) {
      fetching_ = fetching_kernel(bytes, context.streaming);
      ahead_ = blocks_ahead(bytes);
    } else {
      strided_ = near_kernel(step.count, to_stride(), from_stride(), bytes, context.streaming,
                             context.tuning);
    }
  }

  /// Moves `count` blocks from index `first` on. The pointers are those of index 0.
  void move(std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) const {
    if (combiner_ != nullptr) return combine(memory, packed, first, count);
    if (gather_ != nullptr) {
      return gather_(memory, packed + first * step_.packed_stride, *step_.table,
                     step_.first_entry + first, count, step_.packed_stride, bytes_);
    }
    const Place start = advanced({memory, packed}, first);
    if (fetching_ != nullptr) {
      // The last blocks have nothing to fetch but themselves.
      return move_fetching(start, count, advanced(start, count - std::min(ahead_, count)));
    }
    // NOLINTNEXTLINE(*.CallAndMessage): the constructor sets one of the four
    strided_(to(start), from(start), count, to_stride(), from_stride(), bytes_);
  }

  /// Moves all of the line at `start`, and may begin to fetch the one at `next`.
  void move(Place start, Place next) const {
    if (fetching_ != nullptr && next.packed != start.packed)
      return move_fetching(start, step_.count, next);
    move(start.memory, start.packed, 0, step_.count);
  }

 private:
  void move_fetching(Place start, std::int64_t count, Place next) const {
    const auto run = [&](Place place, std::int64_t blocks, Lead lead) {
      fetching_(to(place), from(place), blocks, to_stride(), from_stride(), bytes_, lead);
    };
    const std::int64_t front = std::max<std::int64_t>(count - ahead_, 0);
    if (front > 0) run(start, front, {ahead_ * to_stride(), ahead_ * from_stride()});
    const Place back = advanced(start, front);
    run(back, count - front, {to(next) - to(back), from(next) - from(back)});
  }

  void combine(std::byte* memory, const std::byte* packed, std::int64_t first,
               std::int64_t count) const {
    if (step_.memory_stride == -bytes_ && step_.packed_stride == bytes_ &&
        bytes_ == combiner_->element_bytes && combiner_->backwards != nullptr) {
      return combiner_->backwards(memory - first * bytes_, packed + first * bytes_, count);
    }
    combiner_->line(combiner_->dense, memory, packed, step_, first, count, bytes_);
  }

  [[nodiscard]] Place advanced(Place place, std::int64_t blocks) const {
    return {place.memory + blocks * step_.memory_stride,
            place.packed + blocks * step_.packed_stride};
  }
  [[nodiscard]] std::byte* to(Place place) const { return packs_ ? place.packed : place.memory; }
  [[nodiscard]] std::byte* from(Place place) const { return packs_ ? place.memory : place.packed; }
  [[nodiscard]] std::int64_t to_stride() const {
    return packs_ ? step_.packed_stride : step_.memory_stride;
  }
  [[nodiscard]] std::int64_t from_stride() const {
    return packs_ ? step_.memory_stride : step_.packed_stride;
  }

  Step step_{};
  std::int64_t bytes_ = 0;
  std::int64_t ahead_ = 0;
  bool packs_ = false;
  const Combiner* combiner_ = nullptr;
  StridedKernel strided_ = nullptr;
  FetchingKernel fetching_ = nullptr;
  GatherKernel gather_ = nullptr;
};

}  // namespace dtpack::host
