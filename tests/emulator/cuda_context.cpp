// The current device, and which devices have a context.
#include <cuda.h>

#include <array>
#include <string_view>

#include "emulator/runtime.hpp"

using namespace dtpack::emulator;

namespace {

std::array<bool, device_count> contexts;

CUresult get_primary_context_state(CUdevice device, unsigned* flags, int* is_active) {
  *flags = 0;
  *is_active = has_context(device) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult set_current_context(CUcontext context) {
  if (context != nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  current_device() = 0;
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&] {
    require_device(device);
    current_device() = device;
    use_context();
  });
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/,
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function,
#endif
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::string_view wanted = name;
  *function = wanted == "cuDevicePrimaryCtxGetState"
                  ? reinterpret_cast<void*>(get_primary_context_state)
              : wanted == "cuCtxSetCurrent" ? reinterpret_cast<void*>(set_current_context)
                                            : nullptr;
  return cudaSuccess;
}

namespace dtpack::emulator {

void use_context() { contexts[current_device()] = true; }

bool has_context(int device) {
  const auto lock = lock_runtime();
  return contexts.at(device);
}

void forget_context(int device) {
  const auto lock = lock_runtime();
  contexts.at(device) = false;
}

}  // namespace dtpack::emulator
