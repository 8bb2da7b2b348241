// Keeps each type's tables on each device for as long as any work may read them.
#pragma once

#include <memory>
#include <optional>

#include "device/capture.hpp"
#include "device/device_plan.hpp"
#include "dtpack/memory.hpp"
#include "type/node.hpp"

namespace dtpack::device {

using SharedPlan = std::shared_ptr<const DevicePlan>;

/// The type's plan on the current device, for no launch in particular.
const SharedPlan& uploaded_plan(const detail::Node& type, bool may_upload = true);

/// The tables that one launch reads. They stay until its kernel has run, or its graph has gone.
class LaunchTables {
 public:
  explicit LaunchTables(Stream stream) : stream_(stream) {}

  /// The type's plan on the current device. It is uploaded if need be, unless under capture.
  [[nodiscard]] const DevicePlan& plan_for(const detail::Node& type);
  /// Any other owner of a TableMemory.
  void add(const std::shared_ptr<const void>& owner) { capture().keep_alive(owner); }
  /// Comes right after the launch, with what that returned.
  void launched(cudaError_t status) const;

 private:
  const Capture& capture() { return capture_ ? *capture_ : capture_.emplace(stream_); }

  Stream stream_;
  std::optional<Capture> capture_;  ///< Empty while there are no tables.
};

}  // namespace dtpack::device
