#pragma once

#include <optional>

#include "device/tuning.hpp"
#include "kernels/jobs.hpp"
#include "plan/plan.hpp"

namespace dtpack::device {

/// In a transpose or permute of 1- to 16-byte elements, the loop that is fastest in memory.
[[nodiscard]] std::optional<std::size_t> transposed_axis(const detail::Nest& nest);

/// The job for the tiled kernel, if the nest is a transpose or permute that gains from it.
/// Its gathers still lack their tables, which depend on the device.
[[nodiscard]] std::optional<kernels::TransposeJob> transpose_job(const detail::Nest& nest,
                                                                 const kernels::Ends& ends,
                                                                 const Tuning& tuning);

}  // namespace dtpack::device
