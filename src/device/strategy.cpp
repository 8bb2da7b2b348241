#include "device/strategy.hpp"

#include <bit>
#include <limits>

#include "device/transpose_job.hpp"

namespace dtpack::device {

Choice choose_strategy(const detail::Nest& nest, const kernels::Ends& ends, const Tuning& tuning) {
  Choice choice{.transpose = transpose_job(nest, ends, tuning)};
  if (nest.leaf.runs != nullptr) return choice;
  if (choice.transpose) {
    choice.strategy = Strategy::transpose;
    choice.word_bytes = static_cast<std::uint32_t>(nest.leaf.bytes);
    return choice;
  }
  // A wide access is legal only if it divides both addresses and every offset and length.
  const std::uint64_t bits = alignment_bits(nest) | ends.memory | ends.packed | ends.begin |
                             ends.end | kernels::vector_bytes;
  choice.word_bytes = 1U << std::countr_zero(bits);
  choice.realigns = choice.word_bytes < kernels::vector_bytes &&
                    nest.bytes / block_count(nest) >= tuning.realign_min_block_bytes;
  const bool is_small = nest.axes.size() <= kernels::SmallNest::capacity &&
                        nest.bytes <= std::numeric_limits<std::int32_t>::max() &&
                        !tuning.always_general;
  choice.strategy = is_small ? Strategy::small_nest : Strategy::general_nest;
  return choice;
}

}  // namespace dtpack::device
