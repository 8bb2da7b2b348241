#pragma once

#include <optional>

#include "comm/placement.hpp"

namespace dtpack::detail {

/// Finds the one kind of memory that stands for all of a run's arrays, and the run's placement.
class LocationFinder {
 public:
  LocationFinder(const CommState& comm, Stream stream, bool checked)
      : finder_(comm, "Exchange", stream, checked) {}

  /// `role` names the view in messages.
  void add(const char* role, const View& view) {
    if (view.size() == 0) return;
    finder_.add(role, view);
    is_all_pageable_ = is_all_pageable_ && view.memory() == Memory::host;
    // Kernels reach every kind that can be mixed, but only device memory stands in for scratch.
    if (found_ && found_->memory != view.memory()) {
      const bool on_gpu = is_device_memory(found_->memory) || is_device_memory(view.memory());
      found_ = device::Location{on_gpu ? Memory::managed : Memory::host};
    } else {
      found_ = ViewAccess::location(view);
    }
  }
  void add(Views sources, Views destinations) {
    for (const View& view : sources) add("source", view);
    for (const View& view : destinations) add("destination", view);
  }

  /// Refuses memory that no one executor reaches all of.
  [[nodiscard]] Placement placement() const { return finder_.find(); }
  [[nodiscard]] device::Location location() const { return found_.value_or(device::Location{}); }
  /// Whether the CPU moves it all, whatever the stream.
  [[nodiscard]] bool is_all_pageable() const { return is_all_pageable_ && found_; }

 private:
  BackendPlacementFinder finder_;
  std::optional<device::Location> found_;
  bool is_all_pageable_ = true;
};

}  // namespace dtpack::detail
