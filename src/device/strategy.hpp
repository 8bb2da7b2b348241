// Which kernel moves a nest. Choosing needs neither CUDA nor the plan's tables on a device.
#pragma once

#include <cstdint>
#include <optional>

#include "device/tuning.hpp"
#include "kernels/jobs.hpp"
#include "plan/plan.hpp"

namespace dtpack::device {

enum class Strategy : std::uint8_t { small_nest, large_nest, transpose, general };

struct Choice {
  /// Whether a transpose gains from tiles shows only once its job is laid out, so that is kept.
  std::optional<kernels::TransposeJob> transpose;
  Strategy strategy = Strategy::general;
  std::uint32_t word_bytes = 1;  ///< The general kernel finds this and `realigns` for each tile.
  bool realigns = false;
};

[[nodiscard]] Choice choose_strategy(const detail::Nest& nest, const kernels::Ends& ends,
                                     const Tuning& tuning);

}  // namespace dtpack::device
