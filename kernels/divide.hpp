#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace dtpack::kernels {

// These divide `count` aligned values, at least one, in place.
cudaError_t launch_divide(float* values, std::uint64_t count, float divisor, cudaStream_t stream);
cudaError_t launch_divide(double* values, std::uint64_t count, double divisor, cudaStream_t stream);

cudaError_t preload_divide_kernels();

}  // namespace dtpack::kernels
