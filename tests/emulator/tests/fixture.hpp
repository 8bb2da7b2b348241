// What the emulator's own tests share.
#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "emulator/control.hpp"
#include "kernels/seam.cuh"

#define EXPECT_OK(call) EXPECT_EQ(call, cudaSuccess)

namespace dtpack::emulator {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool address_sanitizer = true;
#else
inline constexpr bool address_sanitizer = false;
#endif

template <class T>
struct CopyArgs {
  const void* from;
  void* to;
};

/// Each thread copies one `T`.
template <class T>
DTPACK_KERNEL(1024)
copy_kernel(DTPACK_GRID_CONSTANT(CopyArgs<T>) args) {
  const std::size_t offset = kernels::thread_index() * sizeof(T);
  kernels::st(static_cast<char*>(args.to) + offset,
              kernels::ld<T>(static_cast<const char*>(args.from) + offset));
}

template <class T = int>
cudaError_t queue_copy(const void* from, void* to, std::uint32_t count, cudaStream_t stream) {
  return kernels::launch(copy_kernel<T>, {.threads = count}, stream, CopyArgs<T>{from, to});
}

inline std::vector<int> iota(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// Owns the test's streams, events and memory, and restores the emulator's controls.
class EmulatorTest : public testing::Test {
 protected:
  ~EmulatorTest() override {
    set_order(Order::forward);
    limit_grid(0);
    for (int device : {1, 0}) {
      EXPECT_OK(cudaSetDevice(device));
      EXPECT_OK(cudaDeviceSynchronize());
    }
    for (cudaStream_t each : streams_) EXPECT_OK(cudaStreamDestroy(each));
    for (cudaEvent_t each : events_) EXPECT_OK(cudaEventDestroy(each));
    for (void* block : blocks_) EXPECT_OK(cudaFree(block));
    cudaGetLastError();
  }

  cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    EXPECT_OK(cudaStreamCreateWithFlags(&streams_.emplace_back(), flags));
    return streams_.back();
  }

  cudaEvent_t new_event() {
    EXPECT_OK(cudaEventCreateWithFlags(&events_.emplace_back(), cudaEventDisableTiming));
    return events_.back();
  }

  int* on_device(const std::vector<int>& values) {
    EXPECT_OK(cudaMalloc(&blocks_.emplace_back(), values.size() * sizeof(int)));
    return fill_last_block(values);
  }

  /// Managed memory lets a test see what has run without waiting for anything.
  int* managed(const std::vector<int>& values) {
    EXPECT_OK(cudaMallocManaged(&blocks_.emplace_back(), values.size() * sizeof(int)));
    return fill_last_block(values);
  }

  /// Waits for `stream`, then reads.
  std::vector<int> read(const int* from, std::size_t count) const {
    std::vector<int> values(count);
    EXPECT_OK(cudaMemcpyAsync(values.data(), from, count * sizeof(int), cudaMemcpyDefault, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
    return values;
  }

 private:
  int* fill_last_block(const std::vector<int>& values) {
    EXPECT_OK(
        cudaMemcpy(blocks_.back(), values.data(), values.size() * sizeof(int), cudaMemcpyDefault));
    return static_cast<int*>(blocks_.back());
  }

  std::vector<cudaStream_t> streams_;
  std::vector<cudaEvent_t> events_;
  std::vector<void*> blocks_;

 protected:
  const cudaStream_t stream = new_stream();
};

}  // namespace dtpack::emulator
