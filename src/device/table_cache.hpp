// Keeps each type's tables on each device for as long as any work may read them.
#pragma once

#include <memory>

#include "device/device_plan.hpp"
#include "dtpack/memory.hpp"
#include "type/node.hpp"

namespace dtpack::device {

using SharedPlan = std::shared_ptr<const DevicePlan>;

/// The type's plan on the current device, for a launch on `stream`. It is uploaded if need be,
/// unless the stream is capturing; a capturing stream's graph comes to share ownership of it.
[[nodiscard]] const DevicePlan& device_plan_for_launch(const detail::Node& type, Stream stream);

/// The same for no launch in particular.
const SharedPlan& uploaded_plan(const detail::Node& type, bool may_upload = true);

}  // namespace dtpack::device
