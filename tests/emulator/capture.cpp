#include "emulator/capture.hpp"

#include <utility>

namespace dtpack::emulator {
namespace {

struct Captures {
  std::vector<std::shared_ptr<Capture>> active;
  unsigned long long last_id = 0;
};

bool bars_this_thread(const Capture& capture) {
  if (thread_capture_mode() == cudaStreamCaptureModeRelaxed) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != cudaStreamCaptureModeRelaxed;
  }
  return capture.mode == cudaStreamCaptureModeGlobal &&
         thread_capture_mode() == cudaStreamCaptureModeGlobal;
}

cudaError_t outcome(const Capture& capture) {
  if (capture.invalidated) return cudaErrorStreamCaptureInvalidated;
  if (capture.mode != cudaStreamCaptureModeRelaxed &&
      capture.thread != std::this_thread::get_id()) {
    return cudaErrorStreamCaptureWrongThread;
  }
  const std::size_t nodes = global<GraphHandles>().at(capture.graph)->nodes.size();
  const bool all_joined = capture.streams.front()->captured_ancestors.size() == nodes;
  return all_joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

}  // namespace

void begin_capture(const StreamPtr& stream, cudaStreamCaptureMode mode) {
  require(stream->role != Stream::Role::legacy, cudaErrorStreamCaptureUnsupported);
  require(!stream->capture, cudaErrorIllegalState);

  Captures& captures = global<Captures>();
  stream->capture = std::make_shared<Capture>(
      Capture{.id = ++captures.last_id,
              .mode = mode,
              .thread = std::this_thread::get_id(),
              .graph = global<GraphHandles>().add(std::make_shared<Graph>()),
              .streams = {stream}});
  captures.active.push_back(stream->capture);
}

cudaGraph_t end_capture(const StreamPtr& stream) {
  const std::shared_ptr<Capture> capture = stream->capture;
  require(capture != nullptr, cudaErrorIllegalState);
  if (stream != capture->streams.front()) capture->invalidate(cudaErrorStreamCaptureUnmatched);

  const cudaError_t status = outcome(*capture);
  for (const StreamPtr& member : std::exchange(capture->streams, {})) {
    member->capture = nullptr;
    member->captured_ancestors.clear();
  }
  std::erase(global<Captures>().active, capture);

  if (status != cudaSuccess) {
    global<GraphHandles>().remove(capture->graph);
    throw status;
  }
  return capture->graph;
}

void wait_in_capture(const StreamPtr& stream, const std::shared_ptr<Capture>& capture,
                     const NodeSet& ancestors) {
  require(!capture->streams.empty(), cudaErrorCapturedEvent);
  if (stream->role == Stream::Role::legacy) capture->invalidate(cudaErrorStreamCaptureImplicit);

  if (!stream->capture) {
    stream->capture = capture;
    capture->streams.push_back(stream);
  } else if (stream->capture != capture) {
    capture->invalidated = true;
    stream->capture->invalidate(cudaErrorStreamCaptureMerge);
  }
  stream->captured_ancestors.insert(ancestors.begin(), ancestors.end());
}

void submit(const StreamPtr& stream, Work work) {
  if (!stream->capture) {
    refuse_if_capturing(*stream);
    enqueue(stream, std::move(work));
    return;
  }
  require(!stream->capture->invalidated, cudaErrorStreamCaptureInvalidated);
  std::vector<Work>& nodes = global<GraphHandles>().at(stream->capture->graph)->nodes;
  stream->captured_ancestors.insert(nodes.size());
  nodes.push_back(std::move(work));
}

cudaStreamCaptureMode& thread_capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

Capture* implicit_capture(const Stream& stream) {
  if (stream.role != Stream::Role::legacy) return nullptr;
  for (const auto& capture : global<Captures>().active) {
    for (const StreamPtr& member : capture->streams) {
      if (member->device == stream.device && member->role == Stream::Role::blocking) {
        return capture.get();
      }
    }
  }
  return nullptr;
}

void refuse_unsafe_call_during_capture() {
  for (const auto& capture : global<Captures>().active) {
    if (bars_this_thread(*capture)) capture->invalidate(cudaErrorStreamCaptureUnsupported);
  }
}

void refuse_if_capturing(const Stream& stream) {
  if (stream.capture) stream.capture->invalidate(cudaErrorStreamCaptureUnsupported);
  if (Capture* capture = implicit_capture(stream)) {
    capture->invalidate(cudaErrorStreamCaptureImplicit);
  }
}

void refuse_if_device_is_capturing(int device) {
  for (const auto& capture : global<Captures>().active) {
    for (const StreamPtr& member : capture->streams) {
      if (member->device == device) capture->invalidate(cudaErrorStreamCaptureUnsupported);
    }
  }
}

}  // namespace dtpack::emulator
