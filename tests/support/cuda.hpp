// CUDA objects for tests, which release themselves.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "device/cuda_check.hpp"
#include "support/buffer.hpp"

namespace dtpack::test {

/// Uninitialised device memory, for spans too large to copy whole.
class DeviceBytes {
 public:
  explicit DeviceBytes(std::int64_t size) {
    void* block = nullptr;
    device::check(cudaMalloc(&block, size), "cudaMalloc");
    block_.reset(block);
  }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(block_.get()); }
  [[nodiscard]] Bytes read(std::int64_t offset, std::int64_t length) const {
    Bytes bytes(length);
    device::check(cudaMemcpy(bytes.data(), data() + offset, length, cudaMemcpyDeviceToHost),
                  "cudaMemcpy");
    return bytes;
  }

 private:
  std::unique_ptr<void, decltype(&cudaFree)> block_{nullptr, cudaFree};
};

/// A stream that is not ordered with the default one.
class OwnStream {
 public:
  OwnStream() {
    cudaStream_t stream = nullptr;
    device::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    stream_.reset(stream);
  }

  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }

 private:
  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_{nullptr, cudaStreamDestroy};
};

/// What `work` queues on `stream`, as a graph.
class Graph {
 public:
  template <class Work>
  Graph(cudaStream_t stream, const Work& work) {
    device::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal),
                  "cudaStreamBeginCapture");
    work();
    cudaGraph_t captured = nullptr;
    device::check(cudaStreamEndCapture(stream, &captured), "cudaStreamEndCapture");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph(captured,
                                                                         cudaGraphDestroy);
    cudaGraphExec_t executable = nullptr;
    device::check(cudaGraphInstantiate(&executable, captured, 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  void launch(cudaStream_t stream) const {
    device::check(cudaGraphLaunch(executable_.get(), stream), "cudaGraphLaunch");
  }

 private:
  std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> executable_{
      nullptr, cudaGraphExecDestroy};
};

}  // namespace dtpack::test
