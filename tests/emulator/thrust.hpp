// Thrust in the emulator: its sequential CPU back end, on device memory that is opened to it.
#pragma once

#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP

#include <cuda_runtime_api.h>
#include <thrust/execution_policy.h>

#include <stdexcept>

#include "emulator/control.hpp"

namespace dtpack::kernels {

/// Calls `work(policy)` in the stream's order, and waits for it as Thrust's own calls do.
template <class Work>
auto with_thrust(cudaStream_t stream, const Work& work) {
  if (cudaStreamSynchronize(stream) != cudaSuccess) throw std::runtime_error("Thrust cannot wait");
  const emulator::ExposeDeviceMemory exposed;
  return work(thrust::host);
}

}  // namespace dtpack::kernels
