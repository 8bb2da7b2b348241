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
  Line(const Context& context, const Step& step, std::int64_t bytes)
      : step_(step),
        bytes_(bytes),
        packs_(context.direction == Direction::pack),
        fetches_(context.fetches),
        combiner_(context.combiner) {
    if (combiner_ != nullptr) return;
    if (step.table != nullptr) {
      gather_ = gather_kernel(context.direction, *step.table, bytes, context.streaming);
      return;
    }
    if (step.count >= context.tuning.shuffle_min_count)
      shuffle_ = shuffle_kernel(bytes, to_stride(step), from_stride(step));
    if (shuffle_ != nullptr) return;
    plane_ = plane_kernel(bytes, context.streaming);
    const std::int64_t min_stride = bytes > 8 ? wide_prefetch_min_stride : prefetch_min_stride;
    if (fetches_ && std::abs(step.memory_stride) >= min_stride)
      ahead_ = blocks_ahead_in_line(bytes);
  }

  /// Moves `count` blocks from index `first` on. The pointers are those of index 0.
  void move(std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) const {
    if (combiner_ != nullptr) return combine(memory, packed, first, count);
    if (gather_ != nullptr) {
      return gather_(memory, packed + first * step_.packed_stride, *step_.table,
                     step_.first_entry + first, count, step_.packed_stride, bytes_, fetches_);
    }
    const Place start = advanced({memory, packed}, first);
    if (shuffle_ != nullptr)
      return shuffle_(to(start), from(start), count, to_stride(step_), from_stride(step_), bytes_);
    move_blocks(start, count, lead_along(step_, std::min(ahead_, step_.count)));
  }

  /// Moves all of the line at `start`, and may begin to fetch the one at `next`.
  void move(Place start, Place next) const {
    if (ahead_ == 0 || next.packed == start.packed)
      return move(start.memory, start.packed, 0, step_.count);
    const std::int64_t front = std::max<std::int64_t>(step_.count - ahead_, 0);
    if (front > 0) move_blocks(start, front, lead_along(step_, ahead_));
    const Place back = advanced(start, front);
    move_blocks(back, step_.count - front, {to(next) - to(back), from(next) - from(back)});
  }

  /// Whether one call of the kernel can move all the lines along `lines`. It fetches whole lines
  /// ahead, so those must be short, and so many that little is fetched in vain after the last.
  [[nodiscard]] bool spans(const Step& lines) const {
    if (plane_ == nullptr || lines.table != nullptr) return false;
    return ahead_ == 0 || (step_.count <= ahead_ && lines.count >= 8);
  }

  void move_plane(Place start, const Step& lines) const {
    const std::int64_t ahead = ahead_ == 0 ? 0 : std::min(ahead_ / step_.count, lines.count / 4);
    plane_(to(start), from(start),
           {loop(lines, lines.count), loop(step_, step_.count), bytes_, lead_along(lines, ahead)});
  }

 private:
  void move_blocks(Place start, std::int64_t count, Lead lead) const {
    // NOLINTNEXTLINE(*.CallAndMessage): the constructor sets one of the four
    plane_(to(start), from(start), {{1, 0, 0}, loop(step_, count), bytes_, lead});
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
  [[nodiscard]] std::int64_t to_stride(const Step& step) const {
    return packs_ ? step.packed_stride : step.memory_stride;
  }
  [[nodiscard]] std::int64_t from_stride(const Step& step) const {
    return packs_ ? step.memory_stride : step.packed_stride;
  }
  [[nodiscard]] Plane::Loop loop(const Step& step, std::int64_t count) const {
    return {count, to_stride(step), from_stride(step)};
  }
  [[nodiscard]] Lead lead_along(const Step& step, std::int64_t count) const {
    return {count * to_stride(step), count * from_stride(step)};
  }

  Step step_{};
  std::int64_t bytes_ = 0;
  std::int64_t ahead_ = 0;
  bool packs_ = false;
  bool fetches_ = false;
  const Combiner* combiner_ = nullptr;
  StridedKernel shuffle_ = nullptr;
  PlaneKernel plane_ = nullptr;
  GatherKernel gather_ = nullptr;
};

}  // namespace dtpack::host
