#include "device/strategy.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "device/transpose_job.hpp"

namespace dtpack::device {

Choice choose_strategy(const detail::Nest& nest, const kernels::Ends& ends, const Tuning& tuning) {
  if (nest.leaf.runs != nullptr || tuning.always_general) return {};
  Choice choice{.transpose = transpose_job(nest, ends, tuning)};
  if (choice.transpose) {
    choice.strategy = Strategy::transpose;
    choice.word_bytes = static_cast<std::uint32_t>(nest.leaf.bytes);
    return choice;
  }
  // A wide access is legal only if it divides both addresses and every offset and length.
  const int word_shift = std::countr_zero(alignment_bits(nest) | ends.memory | ends.packed |
                                          ends.begin | ends.end | kernels::vector_bytes);
  choice.word_bytes = 1U << word_shift;
  const detail::Segments* const fields = nest.leaf.segments;
  const std::int64_t leaf_words = nest.leaf.bytes >> word_shift;
  choice.realigns = choice.word_bytes < kernels::vector_bytes &&
                    (fields != nullptr ? leaf_words / fields->count() : leaf_words) >=
                        tuning.realign_min_block_words;
  if (fields != nullptr) {
    choice.word_bytes = std::min(choice.word_bytes, kernels::max_field_word_bytes);
    if (nest.leaf.bytes > std::int64_t{kernels::block_threads} * choice.word_bytes) return choice;
  }
  if (choice.realigns) return choice;
  const bool is_small = nest.axes.size() <= kernels::SmallNest::capacity &&
                        nest.bytes <= std::numeric_limits<std::int32_t>::max() &&
                        !tuning.always_wide;
  choice.strategy = is_small ? Strategy::small_nest : Strategy::large_nest;
  return choice;
}

}  // namespace dtpack::device
