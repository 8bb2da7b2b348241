// Stream capture, and CUDA's rules on what may be called during one. A call that breaks a rule
// returns CUDA's error and invalidates the capture.
#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "emulator/stream.hpp"

namespace dtpack::emulator {

struct UserObject;

struct Graph {
  std::vector<Work> nodes;  ///< In the order of capture, which respects every dependency.
  std::vector<std::shared_ptr<UserObject>> user_objects;
};

using GraphHandles = Handles<cudaGraph_t, Graph>;

struct Capture {
  unsigned long long id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  cudaGraph_t graph = nullptr;
  std::vector<StreamPtr> streams;  ///< The origin, then those that joined; empty once it has ended.
  bool invalidated = false;

  [[noreturn]] void invalidate(cudaError_t error) {
    invalidated = true;
    throw error;
  }
};

void begin_capture(const StreamPtr& stream, cudaStreamCaptureMode mode);
cudaGraph_t end_capture(const StreamPtr& stream);

/// Orders `stream` after `ancestors` in `capture`, which it joins if it has not yet.
void wait_in_capture(const StreamPtr& stream, const std::shared_ptr<Capture>& capture,
                     const NodeSet& ancestors);

/// Captures `work` if `stream` is capturing, and queues it otherwise.
void submit(const StreamPtr& stream, Work work);

/// Which captures bar the calling thread from unsafe calls.
cudaStreamCaptureMode& thread_capture_mode();

/// The capture that `stream` would wait for by being the legacy stream, or null.
Capture* implicit_capture(const Stream& stream);

/// For calls that allocate, free or wait, which a graph could not repeat.
void refuse_unsafe_call_during_capture();
/// For calls that cannot be captured.
void refuse_if_capturing(const Stream& stream);
void refuse_if_device_is_capturing(int device);

}  // namespace dtpack::emulator
