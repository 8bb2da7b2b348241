#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "dtpack/memory.hpp"

namespace dtpack::device {

/// Whether a stream is being captured into a graph.
class Capture {
 public:
  explicit Capture(Stream stream);

  [[nodiscard]] bool is_on() const { return status_ != cudaStreamCaptureStatusNone; }
  /// Makes the graph, if there is one, share ownership. The last owner may be a thread of CUDA's,
  /// so the object's destructor must not call CUDA.
  void keep_alive(const std::shared_ptr<const void>& object) const;

 private:
  cudaStreamCaptureStatus status_ = cudaStreamCaptureStatusNone;
  cudaGraph_t graph_ = nullptr;
};

/// Lets this thread allocate, free and wait while a stream is being captured, by any thread.
/// Otherwise those calls fail, and spoil that capture.
class RelaxedCapture {
 public:
  RelaxedCapture() noexcept;
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  bool is_on_;
};

}  // namespace dtpack::device
