// Whole moves on the calling thread at the least cost for each call. For a small layout, choosing
// how to move it would cost as much as the move.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "host/combiner.hpp"
#include "host/kernels.hpp"
#include "host/words.hpp"

namespace dtpack::host {

/// A copy between two layouts of up to so many bytes is a pack to the stack and an unpack, which
/// costs less than matching their loops.
inline constexpr std::int64_t small_copy_bytes = 8192;

/// How to move all of one nest, chosen once. A short strided line keeps its kernels, and any other
/// few blocks become a list of words. Any other line or plane that fits the cache keeps its `Line`.
class Routine {
 public:
  /// It borrows what the nest does.
  explicit Routine(const detail::Nest& nest);

  [[nodiscard]] const detail::Nest& nest() const { return nest_; }
  [[nodiscard]] bool is_small() const { return count_ > 0 || !words_.empty(); }

  /// `base` is the address from which the nest's offset counts. An unpack may have a `combiner`.
  template <Direction direction>
  void move(std::uintptr_t base, std::byte* packed, const Combiner* combiner = nullptr) const {
    auto* const memory = reinterpret_cast<std::byte*>(base + nest_.offset);
    if (combiner != nullptr || count_ == 0) {
      if (combiner == nullptr && !words_.empty()) return move_words<direction>(memory, packed);
      if (combiner == nullptr && lines_) return move_lines(direction, memory, packed);
      return run(direction, nest_, memory, packed, combiner);
    }
    if constexpr (direction == Direction::pack) {
      pack_(packed, memory, count_, nest_.leaf.bytes, stride_, nest_.leaf.bytes);
    } else {
      unpack_(memory, packed, count_, stride_, nest_.leaf.bytes, nest_.leaf.bytes);
    }
  }

  /// All of any nest, with nothing chosen beforehand. `memory` is where its first byte lies.
  static void run(Direction direction, const detail::Nest& nest, std::byte* memory,
                  std::byte* packed, const Combiner* combiner);

 private:
  /// Its offsets on both sides.
  struct Word {
    std::int64_t memory;
    std::int64_t packed;
  };

  struct Lines;

  bool try_line();
  bool try_words();
  void keep_lines();
  void move_lines(Direction direction, std::byte* memory, std::byte* packed) const;
  template <Direction direction>
  void move_words(std::byte* memory, std::byte* packed) const;

  detail::Nest nest_;

  std::int64_t count_ = 0;
  std::int64_t stride_ = 0;
  StridedKernel pack_ = nullptr;
  StridedKernel unpack_ = nullptr;

  std::vector<Word> words_;                    ///< The widest first.
  std::array<std::uint8_t, 5> word_counts_{};  ///< Of 16, 8, 4, 2 and 1 bytes.

  std::shared_ptr<const Lines> lines_;
};

/// Whether one call of a kernel that fetches nothing ahead suits a line.
inline bool is_short_line(std::int64_t count, std::int64_t block_bytes) {
  return count * block_bytes <=
         (block_bytes <= short_block_bytes ? 2 * prefetch_lead_bytes : small_line_bytes);
}

using KernelsByLength = std::array<StridedKernel, short_block_bytes + 1>;
[[nodiscard]] KernelsByLength short_block_kernels();

/// `near_kernel`, from a table where dispatching on the CPU would take as long as the move.
inline StridedKernel line_kernel(std::int64_t count, std::int64_t to_stride,
                                 std::int64_t from_stride, std::int64_t block_bytes) {
  static const KernelsByLength kernels = short_block_kernels();
  if (block_bytes <= short_block_bytes && count < default_tuning.shuffle_min_count)
    return kernels[block_bytes];
  return near_kernel(count, to_stride, from_stride, block_bytes, false, default_tuning);
}

/// Three loops, outermost first.
using ThreeLoops = std::array<detail::Axis, 3>;

template <Direction direction>
void move_few_blocks(const ThreeLoops& loops, std::int64_t block_bytes, std::byte* memory,
                     std::byte* packed);

/// Moves `bytes` in loops over a block, if they are one short line or a few words, and says whether
/// it did. A tensor has no type to keep a `Routine` with, so this chooses anew at each call.
/// `memory` is where the first block lies, and a `Loop` has a `count` and a `stride_bytes`.
template <Direction direction, class Loop>
inline bool try_small(std::span<const Loop> loops, std::int64_t block_bytes, std::int64_t bytes,
                      std::byte* memory, std::byte* packed) {
  const auto axis = [&](std::size_t from_back) -> detail::Axis {
    if (from_back > loops.size()) return {1, 0, nullptr};
    const Loop& loop = loops[loops.size() - from_back];
    return {loop.count, loop.stride_bytes, nullptr};
  };
  if (loops.size() > 1) {
    if (loops.size() > 3 || bytes > small_words * std::min(block_bytes, max_word_bytes))
      return false;
    move_few_blocks<direction>({axis(3), axis(2), axis(1)}, block_bytes, memory, packed);
    return true;
  }
  const detail::Axis line = axis(1);
  if (!is_short_line(line.count, block_bytes)) return false;
  constexpr bool packs = direction == Direction::pack;
  const std::int64_t to_stride = packs ? block_bytes : line.stride_bytes;
  const std::int64_t from_stride = packs ? line.stride_bytes : block_bytes;
  line_kernel(line.count, to_stride, from_stride, block_bytes)(packs ? packed : memory,
                                                               packs ? memory : packed, line.count,
                                                               to_stride, from_stride, block_bytes);
  return true;
}

/// Folds loops over a block into at most three, which is what most tensors come to, in a few
/// instructions for each.
class FewLoops {
 public:
  static constexpr std::size_t capacity = 3;

  // NOLINTNEXTLINE(*-member-init): the axes are filled as far as they are read
  explicit FewLoops(std::int64_t block_bytes) : block_bytes_(block_bytes), bytes_(block_bytes) {}

  /// Adds a loop around the others, and says whether there was room.
  bool repeat(std::int64_t count, std::int64_t stride_bytes) {
    if (count == 1) return true;
    bytes_ *= count;
    const auto stride = static_cast<std::uint64_t>(stride_bytes);
    if (rank_ == 0 && stride_bytes == block_bytes_) {
      block_bytes_ = bytes_;
    } else if (rank_ > 0 && stride == next_stride_) {
      axes_[capacity - rank_].count *= count;
    } else if (rank_ < capacity) {
      axes_[capacity - ++rank_] = {count, stride_bytes, nullptr};
    } else {
      return false;
    }
    next_stride_ = stride * static_cast<std::uint64_t>(count);
    return true;
  }

  [[nodiscard]] std::span<const detail::Axis> axes() const { return std::span(axes_).last(rank_); }
  [[nodiscard]] std::int64_t block_bytes() const { return block_bytes_; }

  /// `memory` is where the first block lies. An unpack may have a `combiner`.
  template <Direction direction>
  void move(std::byte* memory, std::byte* packed, const Combiner* combiner) const {
    if (combiner == nullptr && try_small<direction>(axes(), block_bytes_, bytes_, memory, packed))
      return;
    Routine::run(direction, {0, bytes_, axes(), {block_bytes_}}, memory, packed, combiner);
  }

 private:
  std::int64_t block_bytes_;
  std::int64_t bytes_;
  std::uint64_t next_stride_ = 0;  ///< At which a further loop would continue the outermost.
  std::size_t rank_ = 0;
  std::array<detail::Axis, capacity> axes_;  ///< Filled from the back.
};

}  // namespace dtpack::host
