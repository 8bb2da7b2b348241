// What the GPU benchmarks use beyond the emulator, so that they can be rehearsed in it.
#include <cuda_runtime_api.h>

#include <cstring>

#include "bench/gpu_peer_kernels.cu"  // NOLINT(bugprone-suspicious-include): as plain C++
#include "emulator/control.hpp"

namespace {

/// As to a CUDA-aware MPI, and to the copies below.
const dtpack::emulator::ExposeDeviceMemory exposed;

}  // namespace

namespace dtpack {
bool mpi_is_cuda_aware() { return true; }
}  // namespace dtpack

/// The emulator is never timed, so all work takes one second.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *milliseconds = 1000;
  return cudaSuccess;
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  const cudaExtent extent = copy->extent;
  for (const cudaPitchedPtr& side : {copy->srcPtr, copy->dstPtr}) {
    if (side.pitch < extent.width || side.ysize < extent.height) return cudaErrorInvalidPitchValue;
  }
  const cudaError_t status = cudaStreamSynchronize(stream);
  for (std::size_t z = 0; z < extent.depth; ++z) {
    for (std::size_t y = 0; y < extent.height; ++y) {
      const auto row = [&](const cudaPitchedPtr& side) {
        return static_cast<char*>(side.ptr) + (z * side.ysize + y) * side.pitch;
      };
      std::memcpy(row(copy->dstPtr), row(copy->srcPtr), extent.width);
    }
  }
  return status;
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* sizes,
                                 size_t count, cudaMemcpyAttributes* attributes, size_t* firsts,
                                 size_t attribute_count, cudaStream_t stream) {
  if (stream == nullptr || attribute_count == 0 || firsts[0] != 0 ||
      attributes->srcAccessOrder == cudaMemcpySrcAccessOrderInvalid)
    return cudaErrorInvalidValue;
  const cudaError_t status = cudaStreamSynchronize(stream);
  for (std::size_t i = 0; i < count; ++i) std::memcpy(to[i], from[i], sizes[i]);
  return status;
}
#endif
