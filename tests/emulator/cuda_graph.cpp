// The runtime's calls for capture, graphs and user objects.
#include <utility>

#include "emulator/capture.hpp"

namespace dtpack::emulator {

/// Shared by the caller's handle, graphs, executable graphs and their queued launches.
struct UserObject {
  UserObject(std::function<void()> its_destructor, unsigned references)
      : destructor(std::move(its_destructor)), caller_references(references) {}
  ~UserObject() { defer_callback(std::move(destructor)); }

  std::function<void()> destructor;
  unsigned caller_references;
};

}  // namespace dtpack::emulator

using namespace dtpack::emulator;

namespace {

struct Executable {
  Graph graph;
  Marker last_launch = {};
};

using ExecutableHandles = Handles<cudaGraphExec_t, Executable>;
using UserObjectHandles = Handles<cudaUserObject_t, UserObject>;

void drop_caller_references(cudaUserObject_t handle, unsigned count) {
  const auto object = global<UserObjectHandles>().at(handle);
  require(count >= 1 && count <= object->caller_references);
  object->caller_references -= count;
  if (object->caller_references == 0) global<UserObjectHandles>().remove(handle);
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call([&] { begin_capture(find_stream(stream), mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return runtime_call([&] { *graph = end_capture(find_stream(stream)); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call([&] { std::swap(*mode, thread_capture_mode()); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* dependency_count) {
  return runtime_call([&] {
    require(dependencies == nullptr && dependency_count == nullptr, cudaErrorNotSupported);
    const StreamPtr stream = find_stream(handle);
    require(implicit_capture(*stream) == nullptr, cudaErrorStreamCaptureImplicit);

    if (!stream->capture) {
      *status = cudaStreamCaptureStatusNone;
    } else if (stream->capture->invalidated) {
      *status = cudaStreamCaptureStatusInvalidated;
    } else {
      *status = cudaStreamCaptureStatusActive;
      if (id != nullptr) *id = stream->capture->id;
      if (graph != nullptr) *graph = stream->capture->graph;
    }
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call([&] { global<GraphHandles>().remove(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* handle, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return runtime_call([&] {
    const auto executable = std::make_shared<Executable>();
    executable->graph = *global<GraphHandles>().at(graph);
    *handle = global<ExecutableHandles>().add(executable);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return runtime_call([&] { global<ExecutableHandles>().remove(handle); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream_handle) {
  return runtime_call([&] {
    const auto executable = global<ExecutableHandles>().at(handle);
    const StreamPtr stream = find_stream(stream_handle);
    refuse_if_capturing(*stream);

    // Launches of one executable never overlap, and each keeps the user objects until it is done.
    enqueue(stream, {.after = {executable->last_launch}});
    for (const Work& node : executable->graph.nodes) enqueue(stream, node);
    executable->last_launch = enqueue(stream, {.run = [kept = executable->graph.user_objects] {}});
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* handle, void* data, cudaHostFn_t destroy,
                                 unsigned references, unsigned flags) {
  return runtime_call([&] {
    require(destroy != nullptr && references >= 1 && flags == cudaUserObjectNoDestructorSync);
    *handle = global<UserObjectHandles>().add(
        std::make_shared<UserObject>([=] { destroy(data); }, references));
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t handle, unsigned count) {
  return runtime_call([&] { drop_caller_references(handle, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph_handle, cudaUserObject_t handle,
                                      unsigned count, unsigned flags) {
  return runtime_call([&] {
    const auto graph = global<GraphHandles>().at(graph_handle);
    const auto object = global<UserObjectHandles>().at(handle);
    require(count >= 1 && (flags == 0 || flags == cudaGraphUserObjectMove));
    if (flags == cudaGraphUserObjectMove) drop_caller_references(handle, count);
    graph->user_objects.push_back(object);
  });
}
