#pragma once

#include <cstdint>
#include <optional>

#include "device/tuning.hpp"
#include "kernels/pieces_job.hpp"
#include "plan/plan.hpp"

namespace dtpack::device {

/// How the general kernel would cut the nest into tiles of several rows, if it is a transpose or
/// permute that gains from that.
[[nodiscard]] std::optional<kernels::Tiling> tiling_of(const detail::Nest& nest,
                                                       const Tuning& tuning);

/// The tiles of one piece of the general kernel.
struct Tiles {
  std::int64_t bytes;
  std::optional<kernels::Tiling> tiling;

  /// The first tile that may hold packed bytes from `position` on.
  [[nodiscard]] std::uint64_t first_from(std::int64_t position) const;
  /// One past the last that may hold bytes before `position`.
  [[nodiscard]] std::uint64_t end_before(std::int64_t position) const;
  [[nodiscard]] std::uint64_t count() const { return end_before(bytes); }
};

}  // namespace dtpack::device
