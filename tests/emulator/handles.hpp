#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include "emulator/runtime.hpp"

namespace dtpack::emulator {

inline std::int64_t handle_count = 0;

/// The objects behind one kind of CUDA handle. No handle is reused, so a stale one is an error.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(++last_handle_);
    objects_.emplace(handle, std::move(object));
    ++handle_count;
    return handle;
  }

  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), cudaErrorInvalidResourceHandle);
    return found->second;
  }

  void remove(Handle handle) {
    require(objects_.erase(handle) == 1, cudaErrorInvalidResourceHandle);
    --handle_count;
  }

 private:
  std::uintptr_t last_handle_ = 0x1000;  // Clear of cudaStreamLegacy and cudaStreamPerThread.
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace dtpack::emulator
