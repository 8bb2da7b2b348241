#include "cli/gpu.hpp"

#include "cli/cuda_check.hpp"

namespace dtpack::cli::gpu {

void select(int device) { check_cuda(cudaSetDevice(device), "cudaSetDevice"); }

std::string name() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "cudaGetDevice");
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  return properties.name;
}

std::int64_t free_bytes() {
  std::size_t available = 0;
  std::size_t total = 0;
  check_cuda(cudaMemGetInfo(&available, &total), "cudaMemGetInfo");
  return static_cast<std::int64_t>(available);
}

std::byte* allocate(std::int64_t bytes) {
  void* block = nullptr;
  check_cuda(cudaMalloc(&block, bytes), "cudaMalloc");
  return static_cast<std::byte*>(block);
}

void release(std::byte* block) noexcept { cudaFree(block); }

void synchronize() { check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
  check_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "cudaMemcpy");
  synchronize();
}

void fill(std::byte* to, std::byte value, std::int64_t bytes) {
  check_cuda(cudaMemset(to, std::to_integer<int>(value), bytes), "cudaMemset");
  synchronize();
}

}  // namespace dtpack::cli::gpu
