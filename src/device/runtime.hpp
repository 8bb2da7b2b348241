// The few CUDA runtime services that the layers above use, without the CUDA headers.
#pragma once

#include <cstdint>
#include <new>
#include <string>

#include "dtpack/memory.hpp"

namespace dtpack::device {

struct Location {
  Memory memory = Memory::host;
  int device = -1;  ///< For device memory, the GPU that holds it.
};

/// Asks CUDA where `address` lives. For pageable memory that neither initialises CUDA nor makes a
/// context, and it works whatever state CUDA is in.
/// @throws Error `cuda` for a GPU's memory if dtpack cannot use the GPU.
[[nodiscard]] Location locate(const void* address);

/// False if these bytes run on past the CUDA allocation in which they begin. Two may be adjacent,
/// but CUDA IPC maps only one for a message.
[[nodiscard]] bool is_one_allocation(const void* address, std::int64_t bytes) noexcept;

/// Whether `locate` need not be asked. `device_count() == 0` does not tell: with a driver that is
/// too old for this build, the rest of the program may still have device memory.
[[nodiscard]] bool all_memory_is_host() noexcept;

/// Whether this process has begun to use a GPU's primary context, as CUDA's runtime does.
[[nodiscard]] bool has_context() noexcept;

/// What to tell a user for whom `device_count()` is 0.
[[nodiscard]] std::string why_no_gpu();
/// Throws if that is so. `need` begins the message, such as "the call needs a GPU".
void require_gpu(const char* need);

/// Whether the process is ending, and the CUDA runtime has already gone.
[[nodiscard]] bool has_unloaded() noexcept;

[[nodiscard]] int current_device();

/// Names one life of one GPU's context, and is never 0. `cudaDeviceReset` ends that life, and with
/// it the context's device memory, pinned memory, streams and events. So whatever keeps those
/// between calls keeps the id too, and uses them only while it is the current one.
using ContextId = std::uint64_t;

/// That of the calling thread, which gets the current device's context if it has none. It costs
/// one call to the driver.
[[nodiscard]] ContextId context_id();

/// Whether the context still exists. If not, what was made in it must be forgotten, not freed.
/// It makes no context, and is quickest for the current one.
[[nodiscard]] bool is_alive(ContextId context) noexcept;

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
void wait_for(Stream stream);

/// Zeroes device memory, in the order of `stream`.
void clear(void* memory, std::size_t bytes, Stream stream);

/// Pinned or device memory from CUDA itself; null if there is none left.
[[nodiscard]] void* cuda_allocate(std::size_t bytes, Memory memory);
void cuda_free(void* block, Memory memory) noexcept;

}  // namespace dtpack::device
