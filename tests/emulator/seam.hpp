// The plain C++ twins of the names in kernels/seam.cuh, which includes this file.
//
// Kernels reach global memory through ld and st alone. Device memory stays protected until one of
// them asks for it, so a raw pointer into it may fault.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <source_location>
#include <type_traits>

#define DTPACK_DEVICE inline
#define DTPACK_KERNEL(max_threads) void
#define DTPACK_GRID_CONSTANT
#define DTPACK_UNROLL
#define DTPACK_NO_UNROLL

namespace dtpack::kernels {
struct LaunchShape;
}

namespace dtpack::emulator {

/// These count an access, or abort if a GPU could not make it.
void check_load(const void* address, std::size_t bytes, std::size_t alignment,
                std::source_location where);
void check_store(const void* address, std::size_t bytes, std::size_t alignment,
                 std::source_location where);

void* shared_memory();

cudaError_t queue_kernel(std::function<void()> thread_body, std::size_t argument_bytes,
                         const kernels::LaunchShape& shape, cudaStream_t stream);

}  // namespace dtpack::emulator

namespace dtpack::kernels {

std::uint32_t thread_index();
std::uint32_t block_index();
std::uint32_t grid_blocks();
void barrier(std::source_location where = std::source_location::current());

template <class T>
T ld(const void* address, std::source_location where = std::source_location::current()) {
  emulator::check_load(address, sizeof(T), alignof(T), where);
  std::remove_const_t<T> value;
  std::memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
}

template <class T>
void st(void* address, T value, std::source_location where = std::source_location::current()) {
  emulator::check_store(address, sizeof(T), alignof(T), where);
  std::memcpy(address, &value, sizeof(T));
}

template <class T>
T* dyn_shared() {
  return static_cast<T*>(emulator::shared_memory());
}

inline std::uint32_t mul_high(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
}

inline std::uint64_t mul_high(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__uint128_t{a} * b >> 64);
}

inline std::uint32_t funnel_shift_right(std::uint32_t low, std::uint32_t high, std::uint32_t bits) {
  // The instruction reads only five bits of the count.
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> (bits & 31));
}

template <class Args>
cudaError_t launch(void (*kernel)(Args), const LaunchShape& shape, cudaStream_t stream,
                   const Args& args) {
  static_assert(std::is_trivially_copyable_v<Args>, "CUDA copies arguments byte by byte");
  return emulator::queue_kernel([kernel, args] { kernel(args); }, sizeof(Args), shape, stream);
}

/// Emulated kernels are part of the program, so there is nothing to load.
template <class Args>
cudaError_t preload(void (*)(Args)) {
  return cudaSuccess;
}

}  // namespace dtpack::kernels
