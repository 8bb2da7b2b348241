// The device executor's thresholds. Tests vary them to force each path; no result depends on them.
// They are reasoned from sector and vector sizes: none has been measured on a GPU.
#pragma once

#include <cstdint>

namespace dtpack::device {

struct Tuning {
  /// From this mean length on, misaligned blocks are shifted into whole vectors.
  std::int64_t realign_min_block_words = 64;
  /// Emptier tiles, from short axes or a narrow window, do not repay a block of threads.
  std::int64_t transpose_min_tile_bytes = 1024;
  /// Gives the nest kernel 64-bit indices even where 32 bits would do.
  bool always_wide = false;
  /// Takes the general kernel even for a plan that a specialised one could move.
  bool always_general = false;
};

inline constexpr Tuning default_tuning;

}  // namespace dtpack::device
