// When queued work runs, and when it must not.
#include <future>
#include <thread>

#include "emulator/tests/fixture.hpp"

namespace dtpack::emulator {
namespace {

/// A producer copies `first` to `middle`, and a consumer `middle` to `last`.
class Streams : public EmulatorTest {
 protected:
  void produce(cudaStream_t on) { EXPECT_OK(queue_copy(first, middle, 1, on)); }
  void consume(cudaStream_t on) { EXPECT_OK(queue_copy(middle, last, 1, on)); }

  bool ordered(cudaStream_t producer, cudaStream_t consumer) {
    *middle = *last = 0;
    produce(producer);
    consume(consumer);
    EXPECT_OK(cudaDeviceSynchronize());
    return *last == 7;
  }

  int* first = managed({7});
  int* middle = managed({0});
  int* last = managed({0});
  cudaStream_t other = new_stream();
  cudaEvent_t event = new_event();
};

TEST_F(Streams, NothingRunsWithoutASynchronization) {
  produce(stream);
  EXPECT_OK(cudaStreamSynchronize(other));
  EXPECT_EQ(*middle, 0);
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(*middle, 7);
}

TEST_F(Streams, OnlyBlockingStreamsAreOrderedWithTheLegacyStream) {
  const cudaStream_t blocking = new_stream(cudaStreamDefault);
  EXPECT_TRUE(ordered(stream, stream));
  EXPECT_TRUE(ordered(nullptr, blocking));
  EXPECT_TRUE(ordered(blocking, cudaStreamLegacy));
  EXPECT_TRUE(ordered(cudaStreamPerThread, nullptr));
  EXPECT_FALSE(ordered(nullptr, stream));
  EXPECT_FALSE(ordered(stream, nullptr));
  EXPECT_FALSE(ordered(blocking, cudaStreamPerThread));
}

TEST_F(Streams, AnEventOrdersOnlyWhatCameBeforeIt) {
  produce(stream);
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_OK(cudaMemsetAsync(middle, 0, sizeof(int), stream));
  EXPECT_OK(cudaStreamWaitEvent(other, event));
  EXPECT_OK(cudaEventRecord(event, stream));  // Too late to change the wait.
  consume(other);
  EXPECT_OK(cudaStreamSynchronize(other));
  EXPECT_EQ(*last, 7);
  EXPECT_EQ(*middle, 7);
  EXPECT_OK(cudaEventSynchronize(event));
  EXPECT_EQ(*middle, 0);
}

TEST_F(Streams, TheSecondPollOfAStreamMakesProgress) {
  for (cudaStream_t polled : {stream, stream, cudaStreamLegacy}) {
    *middle = 0;
    EXPECT_OK(cudaStreamQuery(polled));
    produce(polled);
    EXPECT_EQ(cudaStreamQuery(polled), cudaErrorNotReady);
    EXPECT_EQ(*middle, 0);
    EXPECT_OK(cudaStreamQuery(polled));
    EXPECT_EQ(*middle, 7);
  }
  EXPECT_OK(cudaGetLastError());
}

TEST_F(Streams, TheSecondPollOfAnEventMakesProgress) {
  EXPECT_OK(cudaEventQuery(event));
  produce(stream);
  EXPECT_OK(cudaEventRecord(event, stream));
  consume(stream);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(*middle, 0);
  EXPECT_OK(cudaEventQuery(event));
  EXPECT_EQ(*middle, 7);
  EXPECT_EQ(*last, 0);
}

TEST_F(Streams, WorkOutlivesItsStream) {
  cudaStream_t brief = nullptr;
  EXPECT_OK(cudaStreamCreate(&brief));
  produce(brief);
  EXPECT_OK(cudaStreamDestroy(brief));
  EXPECT_EQ(cudaStreamSynchronize(brief), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(*middle, 0);
  EXPECT_OK(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_EQ(*middle, 7);
}

TEST_F(Streams, OnlyAPageableSourceIsReadAtOnce) {
  int pageable = 1;
  EXPECT_OK(cudaMemcpyAsync(middle, &pageable, sizeof(int), cudaMemcpyDefault, stream));
  EXPECT_OK(cudaMemcpyAsync(last, first, sizeof(int), cudaMemcpyDefault, stream));
  pageable = *first = 2;
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(*middle, 1);
  EXPECT_EQ(*last, 2);
}

TEST_F(Streams, HostFunctionsRunInOrderAndMayNotCallCuda) {
  const auto run_between = [&](cudaHostFn_t function) {
    produce(stream);
    EXPECT_OK(cudaLaunchHostFunc(stream, function, middle));
    consume(stream);
    EXPECT_OK(cudaStreamSynchronize(stream));
  };
  run_between([](void* value) { ++*static_cast<int*>(value); });
  EXPECT_EQ(*last, 8);
  EXPECT_DEATH(run_between([](void* value) { cudaFree(value); }), "host function.*called CUDA");
}

TEST_F(Streams, AHostFunctionMayWaitForAnotherThreadsWork) {
  struct Handshake {
    std::promise<void> entered, produced;
  } handshake;
  const cudaHostFn_t wait_for_producer = [](void* data) {
    static_cast<Handshake*>(data)->entered.set_value();
    static_cast<Handshake*>(data)->produced.get_future().wait();
  };
  EXPECT_OK(cudaLaunchHostFunc(stream, wait_for_producer, &handshake));
  consume(stream);

  const std::jthread producer([&] {
    handshake.entered.get_future().wait();
    produce(other);
    EXPECT_OK(cudaStreamSynchronize(other));
    handshake.produced.set_value();
    EXPECT_OK(cudaStreamSynchronize(stream));
  });
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(*last, 7);
}

DTPACK_KERNEL(32) count_blocks(int* counter) {
  kernels::barrier();
  if (kernels::thread_index() == 0) kernels::st(counter, kernels::ld<int>(counter) + 1);
}

TEST_F(Streams, HostThreadsShareTheRuntime) {
  int* counter = on_device({0});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&] {
      for (int round = 0; round < 100; ++round) {
        EXPECT_OK(kernels::launch(count_blocks, {2, 32}, stream, counter));
        EXPECT_OK(cudaStreamSynchronize(stream));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(read(counter, 1), std::vector{800});
}

TEST_F(Streams, CallsAreCounted) {
  Counts expected = counts();
  produce(stream);
  consume(stream);
  read(on_device({1}), 1);
  expected.launches += 2;
  expected.allocations += 1;
  expected.copies += 2;
  expected.synchronizations += 2;
  EXPECT_EQ(counts(), expected);
}

}  // namespace
}  // namespace dtpack::emulator
