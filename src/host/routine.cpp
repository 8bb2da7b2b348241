#include "host/routine.hpp"

#include <cstring>
#include <optional>

#include "host/line.hpp"
#include "host/strategies.hpp"
#include "host/transfer.hpp"
#include "plan/blocks.hpp"

namespace dtpack::host {
namespace {

template <Direction direction, std::int64_t width>
[[gnu::always_inline]] inline void move_word(std::byte* memory, std::byte* packed) {
  if constexpr (direction == Direction::pack) {
    std::memcpy(packed, memory, width);
  } else {
    std::memcpy(memory, packed, width);
  }
}

/// How many words of one width cover a block. The last two may overlap.
enum class Words : std::uint8_t { one, two, many };

template <Direction direction, std::int64_t width, Words words>
void move_blocks(const ThreeLoops& loops, std::int64_t bytes, std::byte* memory,
                 std::byte* packed) {
  if constexpr (words == Words::one) bytes = width;
  const auto [outer, middle, inner] = loops;
  for (std::int64_t i = 0; i < outer.count; ++i) {
    for (std::int64_t j = 0; j < middle.count; ++j) {
      std::byte* const line = memory + i * outer.stride_bytes + j * middle.stride_bytes;
      std::byte* const end = packed + inner.count * bytes;
      for (std::int64_t offset = 0; packed != end; packed += bytes, offset += inner.stride_bytes) {
        std::byte* const block = line + offset;
        move_word<direction, width>(block, packed);
        for (std::int64_t at = width; words == Words::many && at < bytes - width; at += width)
          move_word<direction, width>(block + at, packed + at);
        if constexpr (words != Words::one)
          move_word<direction, width>(block + bytes - width, packed + bytes - width);
      }
    }
  }
}

template <Direction direction>
auto blocks_mover(std::int64_t bytes) {
  if (bytes > 2 * max_word_bytes) return move_blocks<direction, max_word_bytes, Words::many>;
  static constexpr auto movers = [] {
    std::array<decltype(&move_blocks<direction, 1, Words::one>), 2 * max_word_bytes + 1> table{};
    const auto fill = [&]<std::int64_t width>() {
      for (std::int64_t size = width + 1; size <= 2 * width; ++size)
        table[size] = move_blocks<direction, width, Words::two>;
      table[width] = move_blocks<direction, width, Words::one>;
    };
    [&]<std::int64_t... widths>() {
      (fill.template operator()<widths>(), ...);
    }.template operator()<1, 2, 4, 8, 16>();
    return table;
  }();
  return movers[bytes];
}

}  // namespace

KernelsByLength short_block_kernels() {
  KernelsByLength kernels{};
  for (std::int64_t bytes = 1; bytes <= short_block_bytes; ++bytes)
    kernels[bytes] = strided_kernel(bytes, false);
  return kernels;
}

struct Routine::Lines {
  Line pack;
  Line unpack;
  std::optional<Step> outer;
};

Routine::Routine(const detail::Nest& nest) : nest_(nest) {
  if (nest.bytes > 0 && !try_line() && !try_words()) keep_lines();
}

bool Routine::try_words() {
  if (nest_.bytes > small_words * max_word_bytes || block_count(nest_) > small_words) return false;
  for (std::size_t rank = 0; rank < word_counts_.size(); ++rank) {
    std::int64_t start = 0;
    for_each_block(nest_, 0, nest_.bytes, [&](std::int64_t offset, std::int64_t length) {
      for_each_word(length, [&](std::int64_t at, std::int64_t width) {
        if (width != max_word_bytes >> rank) return;
        words_.push_back({offset - nest_.offset + at, start + at});
        ++word_counts_[rank];
      });
      start += length;
      return true;
    });
  }
  return true;
}

void Routine::keep_lines() {
  const std::span<const detail::Axis> axes = nest_.axes;
  if (axes.empty() || axes.size() > 2 || !nest_.leaf.is_block() ||
      should_fetch(nest_, default_tuning) ||
      choose_strategy(nest_, axes[0].count, default_tuning).strategy != Strategy::lines)
    return;
  const auto step_of = [](const detail::Axis& axis, std::int64_t packed_stride) {
    return Step{axis.count, axis.stride_bytes, packed_stride, axis.table, 0};
  };
  const std::int64_t bytes = nest_.leaf.bytes;
  const auto line = [&](Direction direction) {
    return Line({direction, false, default_tuning, nullptr, false}, step_of(axes.back(), bytes),
                bytes);
  };
  Lines lines{line(Direction::pack), line(Direction::unpack), std::nullopt};
  if (axes.size() == 2) {
    const Step outer = step_of(axes[0], axes[1].count * bytes);
    if (!lines.pack.spans(outer) || !lines.unpack.spans(outer)) return;
    lines.outer = outer;
  }
  lines_ = std::make_shared<const Lines>(lines);
}

void Routine::move_lines(Direction direction, std::byte* memory, std::byte* packed) const {
  const Line& line = direction == Direction::pack ? lines_->pack : lines_->unpack;
  if (lines_->outer) return line.move_plane({memory, packed}, *lines_->outer);
  line.move(memory, packed, 0, nest_.axes[0].count);
}

bool Routine::try_line() {
  if (nest_.axes.size() > 1 || !nest_.leaf.is_block()) return false;
  const detail::Axis axis = nest_.axes.empty() ? detail::Axis{1, 0, nullptr} : nest_.axes[0];
  const std::int64_t bytes = nest_.leaf.bytes;
  if (axis.table != nullptr || !is_short_line(axis.count, bytes)) return false;
  count_ = axis.count;
  stride_ = axis.stride_bytes;
  pack_ = near_kernel(count_, bytes, stride_, bytes, false, default_tuning);
  unpack_ = near_kernel(count_, stride_, bytes, bytes, false, default_tuning);
  return true;
}

void Routine::run(Direction direction, const detail::Nest& nest, std::byte* memory,
                  std::byte* packed, const Combiner* combiner) {
  const detail::Transfer transfer{direction, nest, memory, packed, 0, nest.bytes};
  combiner != nullptr ? combine(transfer, *combiner) : host::run(transfer);
}

template <Direction direction>
void Routine::move_words(std::byte* memory, std::byte* packed) const {
  const Word* word = words_.data();
  const auto counts = word_counts_;
#pragma GCC unroll 5
  for (std::size_t rank = 0; rank < counts.size(); ++rank) {
    for (const Word* const end = word + counts[rank]; word != end; ++word) {
      if constexpr (direction == Direction::pack) {
        std::memcpy(packed + word->packed, memory + word->memory, max_word_bytes >> rank);
      } else {
        std::memcpy(memory + word->memory, packed + word->packed, max_word_bytes >> rank);
      }
    }
  }
}

template <Direction direction>
void move_few_blocks(const ThreeLoops& loops, std::int64_t block_bytes, std::byte* memory,
                     std::byte* packed) {
  blocks_mover<direction>(block_bytes)(loops, block_bytes, memory, packed);
}

template void Routine::move_words<Direction::pack>(std::byte*, std::byte*) const;
template void Routine::move_words<Direction::unpack>(std::byte*, std::byte*) const;
template void move_few_blocks<Direction::pack>(const ThreeLoops&, std::int64_t, std::byte*,
                                               std::byte*);
template void move_few_blocks<Direction::unpack>(const ThreeLoops&, std::int64_t, std::byte*,
                                                 std::byte*);

}  // namespace dtpack::host
