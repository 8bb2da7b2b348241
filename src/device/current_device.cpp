// Changing the thread's current device, and changing it back.
#include <cuda.h>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"

namespace dtpack::device {
namespace {

/// Found through the runtime, so that dtpack loads where there is no driver. It may be null.
template <class Function>
Function* driver_function(const char* name) noexcept {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned as_in_cuda_12 = 12000;
  succeeded(cudaGetDriverEntryPointByVersion(name, &function, as_in_cuda_12, cudaEnableDefault));
#else
  succeeded(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}

/// A thread that never chose a device reports GPU 0, and cudaSetDevice would make a context there,
/// of hundreds of megabytes for each rank. Such a thread gets back what it had: no context.
void go_back_to(int device) noexcept {
  static auto* const get_state =
      driver_function<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState");
  static auto* const set_context = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  unsigned flags = 0;
  int has_context = 1;
  if (get_state != nullptr && set_context != nullptr) get_state(device, &flags, &has_context);
  if (has_context != 0) {
    succeeded(cudaSetDevice(device));
  } else {
    set_context(nullptr);
  }
}

}  // namespace

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

DeviceGuard::DeviceGuard(int device) {
  if (device < 0) return;
  const int current = current_device();
  if (current == device) return;
  check(cudaSetDevice(device), "cudaSetDevice");
  previous_ = current;
}

DeviceGuard::DeviceGuard(int device, std::nothrow_t /*tag*/) noexcept {
  int current = 0;
  if (device < 0 || !succeeded(cudaGetDevice(&current)) || current == device) return;
  if (succeeded(cudaSetDevice(device))) previous_ = current;
}

DeviceGuard::~DeviceGuard() {
  if (previous_ >= 0) go_back_to(previous_);
}

}  // namespace dtpack::device
