// Capture, replay, and the lifetime of user objects.
#include <functional>
#include <thread>

#include "emulator/tests/fixture.hpp"

namespace dtpack::emulator {
namespace {

class Graphs : public EmulatorTest {
 protected:
  void begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    EXPECT_OK(cudaStreamBeginCapture(stream, mode));
  }

  cudaGraphExec_t end_and_instantiate() {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&executable, graph));
    EXPECT_OK(cudaGraphDestroy(graph));
    return executable;
  }

  static cudaError_t end_and_discard(cudaStream_t origin) {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(origin, &graph);
    return status == cudaSuccess ? cudaGraphDestroy(graph) : status;
  }

  void expect_illegal(cudaError_t error, const std::function<cudaError_t()>& call) {
    begin();
    EXPECT_EQ(call(), error);
    EXPECT_EQ(queue_copy(source, target, 1, stream), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(end_and_discard(stream), cudaErrorStreamCaptureInvalidated);
    EXPECT_OK(call());
  }

  void order(cudaStream_t earlier, cudaStream_t later) {
    EXPECT_OK(cudaEventRecord(event, earlier));
    EXPECT_OK(cudaStreamWaitEvent(later, event));
  }

  cudaUserObject_t new_user_object() {
    cudaUserObject_t object = nullptr;
    const cudaHostFn_t destroy = [](void* count) { ++*static_cast<int*>(count); };
    EXPECT_OK(
        cudaUserObjectCreate(&object, &destroyed, destroy, 1, cudaUserObjectNoDestructorSync));
    return object;
  }

  cudaGraph_t graph_in_capture() {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    EXPECT_OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
    EXPECT_EQ(status, cudaStreamCaptureStatusActive);
    return graph;
  }

  int* source = managed({7});
  int* target = managed({0});
  cudaStream_t other = new_stream();
  cudaEvent_t event = new_event();
  int destroyed = 0;
};

cudaError_t allocate_and_free() {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, 8);
  return status == cudaSuccess ? cudaFree(block) : status;
}

cudaError_t allocate_on_another_thread() {
  cudaError_t status = cudaSuccess;
  std::thread([&] { status = allocate_and_free(); }).join();
  return status;
}

TEST_F(Graphs, CapturedWorkRunsOnlyWhenReplayed) {
  begin();
  EXPECT_OK(queue_copy(source, target, 1, stream));
  const cudaGraphExec_t executable = end_and_instantiate();
  EXPECT_EQ(read(target, 1), std::vector{0});

  for (int value : {8, 9}) {
    *source = value;
    EXPECT_OK(cudaGraphLaunch(executable, stream));
    EXPECT_NE(*target, value);
    EXPECT_EQ(read(target, 1), std::vector{value});
  }
  EXPECT_OK(cudaGraphExecDestroy(executable));
}

TEST_F(Graphs, IllegalCallsInvalidateTheCapture) {
  constexpr cudaError_t unsupported = cudaErrorStreamCaptureUnsupported;
  expect_illegal(unsupported, allocate_and_free);
  expect_illegal(unsupported, allocate_on_another_thread);
  expect_illegal(unsupported, cudaDeviceSynchronize);
  expect_illegal(unsupported, [&] { return cudaStreamSynchronize(stream); });
  expect_illegal(unsupported, [&] { return cudaStreamQuery(stream); });
  expect_illegal(unsupported, [&] { return cudaEventQuery(event); });
  expect_illegal(unsupported, [&] { return cudaMemcpy(target, source, 4, cudaMemcpyDefault); });

  EXPECT_OK(cudaEventRecord(event, other));
  expect_illegal(cudaErrorStreamCaptureIsolation,
                 [&] { return cudaStreamWaitEvent(stream, event); });
  expect_illegal(cudaErrorCapturedEvent, [&] {
    EXPECT_OK(cudaEventRecord(event, stream));
    return cudaEventSynchronize(event);
  });
}

TEST_F(Graphs, LooserModesAllowAllocation) {
  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_OK(allocate_and_free());
  EXPECT_OK(end_and_discard(stream));

  begin(cudaStreamCaptureModeThreadLocal);
  EXPECT_OK(allocate_on_another_thread());
  EXPECT_OK(end_and_discard(stream));

  begin();
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_OK(allocate_and_free());
  EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_OK(end_and_discard(stream));
}

TEST_F(Graphs, TheLegacyStreamIsBarredWhileABlockingStreamCaptures) {
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal),
            cudaErrorStreamCaptureUnsupported);
  begin();
  EXPECT_OK(queue_copy(source, target, 1, nullptr));
  EXPECT_OK(end_and_discard(stream));

  const cudaStream_t blocking = new_stream(cudaStreamDefault);
  EXPECT_OK(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeRelaxed));
  EXPECT_EQ(queue_copy(source, target, 1, nullptr), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(end_and_discard(blocking), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Graphs, AForkedStreamMustBeJoined) {
  const auto begin_and_fork = [&] {
    begin();
    order(stream, other);
    EXPECT_OK(queue_copy(source, target, 1, other));
  };
  begin_and_fork();
  EXPECT_EQ(end_and_discard(stream), cudaErrorStreamCaptureUnjoined);

  begin_and_fork();
  order(other, stream);
  const cudaGraphExec_t executable = end_and_instantiate();
  EXPECT_OK(cudaGraphLaunch(executable, stream));
  EXPECT_EQ(read(target, 1), std::vector{7});
  EXPECT_OK(cudaGraphExecDestroy(executable));
}

TEST_F(Graphs, AUserObjectLivesUntilTheLastLaunchHasRun) {
  begin();
  EXPECT_OK(
      cudaGraphRetainUserObject(graph_in_capture(), new_user_object(), 1, cudaGraphUserObjectMove));
  const cudaGraphExec_t executable = end_and_instantiate();
  EXPECT_OK(cudaGraphLaunch(executable, stream));
  EXPECT_OK(cudaGraphExecDestroy(executable));
  EXPECT_EQ(destroyed, 0);
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(destroyed, 1);
}

TEST_F(Graphs, AUserObjectLivesUntilTheCallerReleasesIt) {
  const cudaUserObject_t object = new_user_object();
  begin();
  EXPECT_OK(cudaGraphRetainUserObject(graph_in_capture(), object));
  EXPECT_OK(end_and_discard(stream));
  EXPECT_EQ(destroyed, 0);
  EXPECT_OK(cudaUserObjectRelease(object));
  EXPECT_EQ(destroyed, 1);
}

}  // namespace
}  // namespace dtpack::emulator
