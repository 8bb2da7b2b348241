#pragma once

#include <optional>

#include "device/device_plan.hpp"
#include "device/tuning.hpp"
#include "kernels/jobs.hpp"
#include "plan/plan.hpp"

namespace dtpack::device {

/// The job for the tiled kernel, if the nest is a transpose or permute that gains from it.
[[nodiscard]] std::optional<kernels::TransposeJob> transpose_job(const detail::Nest& nest,
                                                                 const kernels::Ends& ends,
                                                                 const DevicePlan& plan,
                                                                 const Tuning& tuning);

}  // namespace dtpack::device
