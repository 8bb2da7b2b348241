// The few CUDA runtime services that the layers above use, without the CUDA headers.
#pragma once

#include <new>

#include "dtpack/memory.hpp"

namespace dtpack::device {

struct Location {
  Memory memory = Memory::host;
  int device = -1;  ///< For device memory, the GPU that holds it.
};

/// Asks CUDA where `address` lives.
[[nodiscard]] Location locate(const void* address);

/// Whether the process is ending, and the CUDA runtime has already gone.
[[nodiscard]] bool has_unloaded() noexcept;

[[nodiscard]] int current_device();

/// Makes `device` current while it lives; -1 keeps the current one.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  /// For cleaning up, which goes on whether or not CUDA still works.
  DeviceGuard(int device, std::nothrow_t tag) noexcept;
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();  // NOLINT(*-trivially-destructible): only in a build without CUDA

 private:
  int previous_ = -1;
};

[[nodiscard]] bool is_capturing(Stream stream);

/// Waits for all work queued on `stream` so far.
void synchronize(Stream stream);

/// Zeroes device memory, in the order of `stream`.
void clear(void* memory, std::size_t bytes, Stream stream);

/// Pinned or device memory from CUDA itself; null if there is none left.
[[nodiscard]] void* cuda_allocate(std::size_t bytes, Memory memory);
void cuda_free(void* block, Memory memory) noexcept;

}  // namespace dtpack::device
