// Ordering against the caller's stream. Each test fails if dtpack leaves out one of its waits.
#include <cuda_runtime_api.h>

#include <chrono>
#include <thread>

#include "fixture.hpp"
#include "support/cuda.hpp"

namespace dtpack::test {
namespace {

class TestStream : public OwnStream {
 public:
  /// Holds later work back on a real GPU. The emulator runs nothing until it is waited for.
  void stall() const {
    const auto nap = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(30)); };
    EXPECT_EQ(cudaLaunchHostFunc(get(), nap, nullptr), cudaSuccess);
  }

  void copy(const Buffer& from, const Buffer& to) const {
    EXPECT_EQ(cudaMemcpyAsync(to.data(), from.data(), from.size(), cudaMemcpyDefault, get()),
              cudaSuccess);
  }
};

/// Captures a stream while it lives.
class Capture {
 public:
  explicit Capture(const TestStream& stream) : stream_(stream.get()) {
    EXPECT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess) << "the capture was spoilt";
    cudaGraphDestroy(graph);
  }

 private:
  cudaStream_t stream_;
};

class Streams : public OnPath {
 protected:
  static MessageOptions on(const TestStream& stream) {
    return {.stream = stream.get(), .route = GetParam().route};
  }

  /// Runs `test(layout, blocking)` for each kind of layout and call.
  template <class Test>
  static void for_each_case(const Test& test) {
    for (const Sample& layout : {dense(rendezvous_bytes), long_blocks(rendezvous_bytes)}) {
      for (const bool blocking : {true, false}) {
        SCOPED_TRACE(testing::Message() << layout.type << (blocking ? ", blocking" : ""));
        test(layout, blocking);
      }
    }
  }

  void receive(const Data& destination, const TestStream& stream, bool blocking) {
    if (blocking) {
      comm.recv(destination.view(), peer, on(stream));
    } else {
      comm.irecv(destination.view(), peer, on(stream)).wait();
    }
  }
};

TEST_P(Streams, SendFollowsAQueuedWrite) {
  for_each_case([&](const Sample& layout, bool blocking) {
    const Data fresh = make(layout, 1);
    const Data source = make(layout, 2);
    if (rank == 1) {
      EXPECT_TRUE(receive_bytes() == fresh.packed());
      return;
    }
    const TestStream stream;
    stream.stall();
    stream.copy(fresh.buffer(), source.buffer());
    if (blocking) {
      comm.send(source.view(), peer, on(stream));
    } else {
      comm.isend(source.view(), peer, on(stream)).wait();
    }
  });
}

TEST_P(Streams, ReceiveFollowsAQueuedRead) {
  for_each_case([&](const Sample& layout, bool blocking) {
    const Bytes message = random_bytes(rendezvous_bytes, 1);
    if (rank == 0) return send_bytes(message);
    const Data destination = make(layout, 2);
    const Data snapshot = make(layout, 3);
    const TestStream stream;
    stream.stall();
    stream.copy(destination.buffer(), snapshot.buffer());
    receive(destination, stream, blocking);
    EXPECT_TRUE(snapshot.buffer().read() == destination.after({}));
    destination.expect_received(message);
  });
}

TEST_P(Streams, ReceivedDataIsReadyForAnyStream) {
  for_each_case([&](const Sample& layout, bool blocking) {
    const Bytes message = random_bytes(rendezvous_bytes, 1);
    if (rank == 0) return send_bytes(message);
    const Data destination = make(layout, 2);
    const Data snapshot = make(layout, 3);
    const TestStream stream;
    const TestStream other;
    stream.stall();
    receive(destination, stream, blocking);
    other.copy(destination.buffer(), snapshot.buffer());
    EXPECT_EQ(cudaStreamSynchronize(other.get()), cudaSuccess);
    EXPECT_TRUE(snapshot.buffer().read() == destination.after(message));
  });
}

TEST_P(Streams, CaptureIsRefused) {
  for (const Sample& layout : {dense(eager_bytes), long_blocks(eager_bytes)}) {
    const Data data = make(layout, 1);
    const View view = data.view();
    const TestStream stream;
    const Capture capture(stream);
    const auto expect_refused = [](const auto& call) {
      expect_error(call, ErrorCode::capture, {"captured"});
    };
    expect_refused([&] { comm.send(view, peer, on(stream)); });
    expect_refused([&] { return comm.recv(view, peer, on(stream)); });
    expect_refused([&] { return comm.isend(view, peer, on(stream)); });
    expect_refused([&] { return comm.irecv(view, peer, on(stream)); });
    expect_refused([&] { return comm.sendrecv(view, peer, view, peer, on(stream)); });
  }
}

TEST_P(Streams, ReceiveStaysPendingThroughACapture) {
  const Bytes message = random_bytes(eager_bytes, 1);
  if (rank == 0) return send_bytes(message);
  const Data destination = make(long_blocks(eager_bytes), 2);
  const TestStream stream;
  Request request = comm.irecv(destination.view(), peer, on(stream));
  {
    const Capture capture(stream);
    expect_error([&] { return request.wait(); }, ErrorCode::capture, {"irecv"});
  }
  request.wait();
  destination.expect_received(message);
}

TEST_P(Streams, ViewsOwnDeviceIsUsedAndTheCallersKept) {
  if (device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const Sample layout = long_blocks(rendezvous_bytes);
  EXPECT_EQ(cudaSetDevice(1), cudaSuccess);
  const Data source = make(layout, 1);
  const Data destination = make(layout, 2);
  EXPECT_EQ(cudaSetDevice(0), cudaSuccess);

  Request request = comm.irecv(destination.view(), peer, options());
  comm.send(source.view(), peer, options());
  request.wait();
  int current = -1;
  EXPECT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);
  destination.expect_received(source.packed());
}

DTPACK_ON_GPU_PATHS(Streams);

}  // namespace
}  // namespace dtpack::test
