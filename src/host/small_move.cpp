#include "host/small_move.hpp"

#include <cstring>

#include "host/words.hpp"
#include "plan/blocks.hpp"

namespace dtpack::host {

SmallMove::SmallMove(const detail::Nest& nest) {
  if (nest.bytes > small_line_bytes || try_line(nest)) return;
  if (nest.bytes > small_words * max_word_bytes || block_count(nest) > small_words) return;
  for (std::size_t rank = 0; rank < word_counts_.size(); ++rank) {
    std::int64_t start = 0;
    for_each_block(nest, 0, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
      for_each_word(length, [&](std::int64_t at, std::int64_t width) {
        if (width != max_word_bytes >> rank) return;
        words_.push_back({offset - nest.offset + at, start + at});
        ++word_counts_[rank];
      });
      start += length;
      return true;
    });
  }
}

bool SmallMove::try_line(const detail::Nest& nest) {
  if (nest.axes.size() > 1 || !nest.leaf.is_block()) return false;
  const detail::Axis axis = nest.axes.empty() ? detail::Axis{1, 0, nullptr} : nest.axes[0];
  if (axis.table != nullptr || is_far(axis.stride_bytes, axis.count, nest.leaf.bytes)) return false;
  count_ = axis.count;
  stride_ = axis.stride_bytes;
  bytes_ = nest.leaf.bytes;
  pack_ = near_kernel(count_, bytes_, stride_, bytes_, false, default_tuning);
  unpack_ = near_kernel(count_, stride_, bytes_, bytes_, false, default_tuning);
  return true;
}

template <Direction direction>
void SmallMove::move_words(std::byte* memory, std::byte* packed) const {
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

template void SmallMove::move_words<Direction::pack>(std::byte*, std::byte*) const;
template void SmallMove::move_words<Direction::unpack>(std::byte*, std::byte*) const;

}  // namespace dtpack::host
