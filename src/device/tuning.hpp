// The device executor's thresholds. Tests vary them to force each path; no result depends on them.
// They are reasoned from sector and vector sizes: none has been measured on a GPU.
#pragma once

#include <cstdint>

namespace dtpack::device {

struct Tuning {
  /// From this mean length on, misaligned blocks are shifted into whole vectors.
  std::int64_t realign_min_block_bytes = 256;
  /// A tiled transpose needs its tiles at least one part in this many full; 0 turns it off.
  std::int64_t transpose_max_waste = 8;
  /// Takes the general kernel even for a plan that a specialised one could move.
  bool always_general = false;
};

inline constexpr Tuning default_tuning;

/// A kernel loops over its tiles, so the grid need not be larger than this.
inline constexpr std::int64_t max_grid_blocks = std::int64_t{1} << 20;

}  // namespace dtpack::device
