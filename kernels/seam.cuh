// Everything that kernels use of CUDA. The tests' emulator supplies the same names, so that kernel
// source also compiles as plain C++. Grids and blocks are one-dimensional.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace dtpack::kernels {

struct LaunchShape {
  std::uint32_t blocks = 1;
  std::uint32_t threads = 1;
  std::uint32_t shared_bytes = 0;
};

}  // namespace dtpack::kernels

#ifndef __CUDACC__
#include "emulator/seam.hpp"
#else

#define DTPACK_DEVICE __device__ __forceinline__
/// For long or rarely run code, which is then compiled once however many places call it.
#define DTPACK_OUTLINED inline __device__ __noinline__
/// Takes the most threads of a block, and perhaps how many blocks must fit on a multiprocessor.
#define DTPACK_KERNEL(...) __global__ __launch_bounds__(__VA_ARGS__) void
/// The type of a kernel parameter that is read in place, never copied for each thread.
#define DTPACK_GRID_CONSTANT(Args) __grid_constant__ const Args
#define DTPACK_UNROLL _Pragma("unroll")
#define DTPACK_NO_UNROLL _Pragma("unroll 1")

namespace dtpack::kernels {

template <class Args>
using Kernel = void (*)(Args);

DTPACK_DEVICE std::uint32_t thread_index() { return threadIdx.x; }
DTPACK_DEVICE std::uint32_t block_index() { return blockIdx.x; }
DTPACK_DEVICE std::uint32_t grid_blocks() { return gridDim.x; }
DTPACK_DEVICE void barrier() { __syncthreads(); }
/// A barrier that says whether any thread of the block came to it with `condition`.
DTPACK_DEVICE bool barrier_any(bool condition) { return __syncthreads_or(condition) != 0; }

/// Where an access is in the source, by which the emulator tells instructions apart.
struct Site {
  static DTPACK_DEVICE Site current() { return {}; }
};

/// Says that this thread sits out an access which others of its warp may make.
DTPACK_DEVICE void sit_out(Site /*site*/) {}

// Addresses arrive as integers, so a plain access would be a generic one, which must first find its
// address space. These intrinsics name global memory, with the default caching.

/// Loads from global memory; `address` is a multiple of alignof(T).
template <class T>
DTPACK_DEVICE T ld(const void* address, Site /*site*/ = {}) {
  if constexpr (sizeof(T) == alignof(T)) {
    return __ldca(static_cast<const T*>(address));
  } else {
    return *static_cast<const T*>(address);  // A record.
  }
}

/// Stores to global memory; `address` is a multiple of alignof(T).
template <class T>
DTPACK_DEVICE void st(void* address, T value, Site /*site*/ = {}) {
  __stwb(static_cast<T*>(address), value);
}

/// Loads from global memory or from the kernel's own arguments.
template <class T>
DTPACK_DEVICE T ld_anywhere(const void* address) {
  return *static_cast<const T*>(address);
}

/// For float, double, and unsigned integers of 32 and 64 bits.
template <class T>
DTPACK_DEVICE void atomic_add(T* address, T value) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    atomicAdd(reinterpret_cast<unsigned long long*>(address), value);
  } else {
    atomicAdd(address, value);
  }
}

/// For unsigned integers of 16 bits or more.
/// Returns what was there, which is `expected` if it stored `wanted`.
template <class T>
DTPACK_DEVICE T atomic_compare_swap(T* address, T expected, T wanted) {
  if constexpr (sizeof(T) == 8) {
    return atomicCAS(reinterpret_cast<unsigned long long*>(address), expected, wanted);
  } else {
    return atomicCAS(address, expected, wanted);
  }
}

/// The block's shared memory, aligned to 16 bytes.
template <class T>
DTPACK_DEVICE T* dyn_shared() {
  extern __shared__ uint4 shared_vectors[];
  return reinterpret_cast<T*>(shared_vectors);
}

DTPACK_DEVICE std::uint32_t mul_high(std::uint32_t a, std::uint32_t b) { return __umulhi(a, b); }
DTPACK_DEVICE std::uint64_t mul_high(std::uint64_t a, std::uint64_t b) { return __umul64hi(a, b); }

/// For a value other than 0.
DTPACK_DEVICE std::uint32_t trailing_zeros(std::uint32_t value) { return __clz(__brev(value)); }

/// The low half of high:low shifted right by `bits`, which is under 32.
DTPACK_DEVICE std::uint32_t funnel_shift_right(std::uint32_t low, std::uint32_t high,
                                               std::uint32_t bits) {
  return __funnelshift_r(low, high, bits);
}

template <class Args>
cudaError_t launch(void (*kernel)(Args), LaunchShape shape, cudaStream_t stream, const Args& args) {
  void* parameters[] = {const_cast<Args*>(&args)};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(shape.blocks),
                          dim3(shape.threads), parameters, shape.shared_bytes, stream);
}

/// Loads `kernel` on the current device now, since loading at a first launch may synchronise.
template <class Args>
cudaError_t preload(void (*kernel)(Args)) {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel));
}

}  // namespace dtpack::kernels

#endif
