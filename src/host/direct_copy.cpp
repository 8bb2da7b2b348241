// The side with the longer blocks stands in for the packed buffer, with gaps between its lines.
#include "host/direct_copy.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "host/strategies.hpp"
#include "plan/layout.hpp"

namespace dtpack::host {
namespace {

using detail::Axis;
using detail::Nest;

/// Hands out a nest's loops in parts, from the innermost on.
class Loops {
 public:
  /// The nest's block counts as a loop over smaller ones of `block_bytes`.
  Loops(const Nest& nest, std::int64_t block_bytes)
      : outer_(nest.axes), current_{nest.leaf.bytes / block_bytes, block_bytes, nullptr} {
    take(1);
  }

  /// What is left of the current loop: 1 at the end.
  [[nodiscard]] std::int64_t count() const { return current_.count; }

  /// Takes `count` turns, which divides the loop, and returns their stride.
  std::int64_t take(std::int64_t count) {
    const std::int64_t stride = current_.stride_bytes;
    current_.count /= count;
    if (current_.count > 1) {
      current_.stride_bytes *= count;
    } else if (!outer_.empty()) {
      current_ = outer_.back();
      outer_ = outer_.first(outer_.size() - 1);
    }
    return stride;
  }

 private:
  std::span<const Axis> outer_;
  Axis current_;
};

/// Where both sides are transposed alike, one outer loop steps from block to block on each. This
/// makes it part of the block, which changes only the order of a copy. Says whether it copied.
bool try_with_longer_blocks(std::span<const Step> steps, const Nest& fine, std::byte* from,
                            std::byte* to, bool packs) {
  const auto adjacent = std::ranges::find_if(steps, [&](const Step& step) {
    return step.memory_stride == fine.leaf.bytes && step.packed_stride == fine.leaf.bytes;
  });
  if (adjacent == steps.end() || steps.size() == 1) return false;
  // NOLINTNEXTLINE(*-member-init): filled as far as they are read
  std::array<Axis, detail::max_axes> from_axes, to_axes;
  std::size_t rank = 0;
  for (const Step& step : steps) {
    if (&step == &*adjacent) continue;
    from_axes[rank] = {step.count, packs ? step.memory_stride : step.packed_stride, nullptr};
    to_axes[rank++] = {step.count, packs ? step.packed_stride : step.memory_stride, nullptr};
  }
  const detail::Leaf block{fine.leaf.bytes * adjacent->count};
  return try_direct_copy({0, fine.bytes, {from_axes.data(), rank}, block}, from,
                         {0, fine.bytes, {to_axes.data(), rank}, block}, to, nullptr);
}

}  // namespace

bool try_direct_copy(const Nest& source, std::byte* from, const Nest& destination, std::byte* to,
                     const Combiner* combiner) {
  const bool packs = destination.leaf.bytes > source.leaf.bytes;
  const Nest& fine = packs ? source : destination;
  const Nest& coarse = packs ? destination : source;
  if (!is_regular(fine) || !is_regular(coarse) || coarse.leaf.bytes % fine.leaf.bytes != 0 ||
      (packs && combiner != nullptr))
    return false;

  // NOLINTBEGIN(*-member-init): both are filled from the back, as far as they are read
  std::array<Step, detail::max_axes> steps;
  std::array<Axis, detail::max_axes> axes;
  // NOLINTEND(*-member-init)
  std::size_t first = steps.size();
  for (Loops own(fine, fine.leaf.bytes), other(coarse, fine.leaf.bytes); own.count() > 1;) {
    const auto [count, longer] = std::minmax({own.count(), other.count()});
    if (longer % count != 0) return false;
    axes[--first] = {count, own.take(count), nullptr};
    steps[first] = {count, axes[first].stride_bytes, other.take(count), nullptr, 0};
  }
  if (first == steps.size()) return false;
  if (combiner == nullptr &&
      try_with_longer_blocks(std::span(steps).subspan(first), fine, from, to, packs))
    return true;

  const Nest shared{0, fine.bytes, std::span(axes).subspan(first), fine.leaf};
  const auto [strategy, axis] = choose_strategy(shared, shared.axes[0].count, default_tuning);
  // Tiles need dense lines on the other side. Where that side alone is transposed, or short blocks
  // share cache lines, packing and unpacking do better.
  const bool has_dense_lines = steps.back().packed_stride == fine.leaf.bytes;
  const Step& line = strategy == Strategy::fields ? steps[first + axis] : steps.back();
  const bool is_sparse =
      line.count >= default_tuning.fields_min_count &&
      std::min(std::abs(line.memory_stride), std::abs(line.packed_stride)) >= cache_line_bytes;
  const bool suits =
      strategy == Strategy::tiles
          ? has_dense_lines
          : is_sparse || (strategy == Strategy::lines && fine.leaf.bytes >= short_block_bytes);
  if (!suits) return false;

  const bool streaming = combiner == nullptr && should_stream(fine.bytes, default_tuning);
  const Context context{packs ? Direction::pack : Direction::unpack, streaming, default_tuning,
                        combiner, !is_sparse || should_fetch(shared, default_tuning)};
  const Box box{std::span(steps).subspan(first), fine.leaf, packs ? from : to, packs ? to : from};
  if (strategy == Strategy::fields) {
    move_inner_steps_as_fields(context, box, axis);
  } else {
    strategy == Strategy::tiles ? move_tiles(context, box, axis) : move_lines(context, box);
  }
  if (streaming) hwy::FlushStream();
  return true;
}

}  // namespace dtpack::host
