#include "device/runtime.hpp"

#include "device/cuda_check.hpp"

namespace dtpack {

int device_count() noexcept {
  static const int count = [] {
    int found = 0;
    if (cudaGetDeviceCount(&found) == cudaSuccess) return found;
    static_cast<void>(cudaGetLastError());
    return 0;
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

DeviceGuard::~DeviceGuard() {
  if (previous_ >= 0) static_cast<void>(cudaSetDevice(previous_));
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.handle(), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void synchronize(Stream stream) {
  check(cudaStreamSynchronize(stream.handle()), "cudaStreamSynchronize");
}

void clear(void* memory, std::size_t bytes, Stream stream) {
  check(cudaMemsetAsync(memory, 0, bytes, stream.handle()), "cudaMemsetAsync");
}

void* cuda_allocate(std::size_t bytes, Memory memory) {
  void* block = nullptr;
  const bool is_pinned = memory == Memory::pinned;
  const cudaError_t status =
      is_pinned ? cudaHostAlloc(&block, bytes, cudaHostAllocPortable) : cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  check(status, is_pinned ? "cudaHostAlloc" : "cudaMalloc");
  return block;
}

void cuda_free(void* block, Memory memory) noexcept {
  // It fails only once the runtime is gone or broken, and then there is nothing left to free.
  static_cast<void>(memory == Memory::pinned ? cudaFreeHost(block) : cudaFree(block));
}

}  // namespace device
}  // namespace dtpack
