#include "device/runtime.hpp"

#include "device/capture.hpp"
#include "device/cuda_check.hpp"

namespace dtpack {

int device_count() noexcept {
  static const int count = [] {
    int found = 0;
    return device::succeeded(cudaGetDeviceCount(&found)) ? found : 0;
  }();
  return count;
}

namespace device {

Location locate(const void* address) {
  if (device_count() == 0) return {};
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  switch (attributes.type) {
    case cudaMemoryTypeDevice:
      return {Memory::device, attributes.device};
    case cudaMemoryTypeManaged:
      return {Memory::managed};
    case cudaMemoryTypeHost:
      // Pinned memory that kernels see at another address, or not at all, is of no use to them.
      return {attributes.devicePointer == address ? Memory::pinned : Memory::host};
    default:
      return {};
  }
}

bool has_unloaded() noexcept {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  return !succeeded(status) && status == cudaErrorCudartUnloading;
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.handle(), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void synchronize(Stream stream) {
  const RelaxedCapture relaxed;
  check(cudaStreamSynchronize(stream.handle()), "cudaStreamSynchronize");
}

void clear(void* memory, std::size_t bytes, Stream stream) {
  check(cudaMemsetAsync(memory, 0, bytes, stream.handle()), "cudaMemsetAsync");
}

void* cuda_allocate(std::size_t bytes, Memory memory) {
  const RelaxedCapture relaxed;
  void* block = nullptr;
  const bool is_pinned = memory == Memory::pinned;
  const cudaError_t status =
      is_pinned ? cudaHostAlloc(&block, bytes, cudaHostAllocPortable) : cudaMalloc(&block, bytes);
  if (!succeeded(status) && status == cudaErrorMemoryAllocation) return nullptr;
  check(status, is_pinned ? "cudaHostAlloc" : "cudaMalloc");
  return block;
}

void cuda_free(void* block, Memory memory) noexcept {
  const RelaxedCapture relaxed;
  // It fails only once the runtime is gone or broken, and then there is nothing left to free.
  succeeded(memory == Memory::pinned ? cudaFreeHost(block) : cudaFree(block));
}

}  // namespace device
}  // namespace dtpack
