// What only the double and the emulator can show of a Comm over NCCL.
#include "nccl_double.hpp"

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "device/scratch.hpp"
#include "dtpack/exchange.hpp"
#include "emulator/control.hpp"
#include "fixture.hpp"
#include "halo.hpp"
#include "nccl/running_vote.hpp"
#include "support/cuda.hpp"

namespace dtpack::test {
namespace {

using namespace std::chrono_literals;
using nccl::RunningVote;

constexpr Basic type = Basic::int32;

class OverDouble : public OnRanks {
 protected:
  void TearDown() override {
    nccl_double::is_nonblocking = false;
    nccl_double::judge = nullptr;
    nccl_double::async_error = ncclSuccess;
    OnRanks::TearDown();
    nccl_double::lets_ranks_differ = false;
  }

  /// Makes `calls` broadcasts on which the ranks agree.
  void agree(const Comm& over, std::int64_t calls) const {
    for (std::int64_t i = 0; i < calls; ++i) over.broadcast(word.view(), 0, {.stream = stream});
  }
  /// The same data, but in another shape on the last rank. NCCL itself sees nothing wrong.
  void disagree(const Comm& over) const {
    const View view = rank == last ? tensor(word.data(), int8, {1, 4}, {4, 1})
                                   : tensor(word.data(), int8, {4, 1}, {1, 1});
    over.broadcast(view, 0, {.stream = stream});
  }
  /// The same, but in the signature.
  void disagree_in_type(const Comm& over) const {
    over.broadcast(View(word.data(), rank == last ? float32 : int32), 0, {.stream = stream});
  }

  /// Made at its first use, when the rank has its GPU.
  struct Word {
    [[nodiscard]] std::byte* data() const {
      if (!buffer) buffer.emplace(Bytes(4), Memory::device);
      return buffer->data();
    }
    [[nodiscard]] View view() const { return View(data(), int32); }

    mutable std::optional<Buffer> buffer;
  } word;
};

TEST_P(OverDouble, TheDoubleKeepsNcclsRules) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t handle = nullptr;
  ncclCommInitRank(&handle, ranks, id, rank);
  const Buffer sent(random_bytes(8, 1), memory);
  const Buffer received(Bytes(8), memory);
  for (const int length : {8, 4}) {
    ncclGroupStart();
    ncclSend(sent.data(), length, ncclUint8, next, handle, nullptr);
    ncclRecv(received.data(), 8, ncclUint8, previous, handle, nullptr);
    EXPECT_EQ(received.read(), length == 8 ? Bytes(8) : sent.read());
    ncclGroupEnd();
    EXPECT_EQ(received.read(), sent.read());
    ncclResult_t state = ncclSuccess;
    ncclCommGetAsyncError(handle, &state);
    EXPECT_EQ(state, length == 8 ? ncclSuccess : ncclInvalidUsage);
  }
  EXPECT_EQ(ncclSend(sent.data(), 8, ncclUint8, rank, handle, nullptr), ncclInvalidUsage);
  ncclCommAbort(handle);
}

TEST_P(OverDouble, AnEarlierBadIndexStopsNoSetUp) {
  const Buffer data(bytes_of(std::vector{9, 0}), memory);
  const View index(data.data(), int32);
  pack(indexed(index, index), bytes(data.data() + 4, 4), {.stream = stream});
  cudaStreamSynchronize(stream.handle());
  const Exchange exchange(comm, {{next, int8}}, {{previous, int8, 1}});
  expect_error([&] { comm.synchronize(stream); }, ErrorCode::out_of_range, {"index 9"});
}

TEST_P(OverDouble, NoCallWaitsOrAllocatesOnceItIsWarm) {
  const Halo halo(rank, ranks);
  const Buffer field(bytes_of(halo.before(0)), memory);
  const Tensor a = make(Basic::bfloat16, {ranks, 9000});
  const Tensor b = make(Basic::bfloat16, {ranks, 9000}, {}, 1);
  const Tensor row = make(Basic::bfloat16, {1, 9000}, {}, 2);
  Exchange exchange(comm, halo.sends, halo.receives, {.max_scratch_bytes = 2048});
  Exchange reverse = exchange.reversed(Op::max);
  const auto run_all = [&] {
    for (Exchange* one : {&exchange, &reverse}) {
      one->start({field.data()}, {.stream = stream});
      one->wait();
    }
    comm.sendrecv(a.view(), next, b.view(), previous, {.stream = stream});
    comm.broadcast(a.view(), 0, {.stream = stream});
    comm.all_reduce(a.view(), Op::avg, {.stream = stream});
    comm.reduce_scatter(a.view(), row.view(), Op::sum, {}, {.stream = stream});
    comm.all_gather(row.view(), b.view(), {}, {.stream = stream});
    comm.all_to_all(a.view(), b.view(), {}, {}, {.stream = stream});
    comm.reduce(a.view(), last, Op::sum, {.stream = stream});
    comm.gather(row.view(), b.view(), last, {}, {.stream = stream});
    comm.scatter(b.view(), row.view(), last, {}, {.stream = stream});
    comm.ibarrier({.stream = stream}).wait();
  };
  const emulator::Counts cold = emulator::counts();
  run_all();
  run_all();
  const emulator::Counts warm = emulator::counts();
  run_all();
  EXPECT_EQ(emulator::counts().synchronizations, cold.synchronizations);
  EXPECT_EQ(emulator::counts().copies, cold.copies);
  EXPECT_EQ(emulator::counts().allocations, warm.allocations);
  EXPECT_TRUE(same_bytes(field.read(), bytes_of(halo.filled(0))));
}

TEST_P(OverDouble, AHaloTakesALaunchToPackOneToUnpackAndOneForItself) {
  const Halo halo(rank, ranks);
  const Buffer field(bytes_of(halo.before(0)), memory);
  Exchange exchange(comm, halo.sends, halo.receives);
  const emulator::Counts before = emulator::counts();
  exchange.start({field.data()}, {.stream = stream});
  EXPECT_EQ(emulator::counts().launches - before.launches, ranks == 1 ? 1 : 3);
  EXPECT_EQ(emulator::counts().allocations, before.allocations);
  EXPECT_TRUE(same_bytes(field.read(), bytes_of(halo.filled(0))));
}

TEST_P(OverDouble, ScratchOutlivesItsCallOnEachStream) {
  const OwnStream other;
  const Tensor a = make(type, {5, 5}, random_bytes(100, rank), 4 - rank % 4);
  const Tensor b = make(type, {5, 5}, random_bytes(100, rank + 10), 4 - rank % 4);
  comm.broadcast(a.view(), last, {.stream = stream});
  comm.broadcast(b.view(), last, {.stream = other.get()});
  a.expect_holds(random_bytes(100, last));
  b.expect_holds(random_bytes(100, last + 10));
}

TEST_P(OverDouble, NoScratchIsFreedWhileAKernelMayWaitForAPeer) {
  release_cached_memory();
  const auto borrow = [](std::size_t bytes, int buffers) {
    std::vector<device::Scratch> held;
    held.reserve(buffers);
    for (int i = 0; i < buffers; ++i) held.emplace_back(bytes, Memory::device);
  };
  const std::int64_t before = emulator::live_allocations();
  {
    const emulator::WaitingKernel for_a_peer;
    // More bytes and more buffers than the pool keeps otherwise.
    borrow(150 << 20, 3);
    borrow(4096, 300);
  }
  EXPECT_EQ(emulator::live_allocations() - before, 303);
  release_cached_memory();
  EXPECT_EQ(emulator::live_allocations(), before);
}

TEST_P(OverDouble, NcclReducesOnlyWhatItGetsRight) {
  for (const auto& [op, basic, by_nccl] : {std::tuple{Op::sum, Basic::bfloat16, 1},
                                           {Op::avg, Basic::float32, 1},
                                           {Op::min, Basic::int8, 1},
                                           {Op::min, Basic::float32, 0},
                                           {Op::avg, Basic::float16, 0},
                                           {Op::band, Basic::int32, 0},
                                           {Op::sum, Basic::int16, 0}}) {
    const Tensor data = make(basic, {3});
    const int before = nccl_double::reductions;
    comm.all_reduce(data.view(), op, {.stream = stream});
    comm.reduce(data.view(), last, op, {.stream = stream});
    EXPECT_EQ(nccl_double::reductions - before, 2 * by_nccl) << name(op) << " of " << name(basic);
    comm.synchronize(stream);
  }
}

TEST_P(OverDouble, UnpacksWaitUntilANonblockingCommunicatorHasQueuedItsWork) {
  nccl_double::is_nonblocking = true;
  const Tensor data(type, {4, 4}, Tensor::Strides::padded, memory, random_bytes(64, rank));
  comm.sendrecv(data.view(), next, data.view(), previous, {.stream = stream});
  comm.broadcast(data.view(), 0, {.stream = stream});
  data.expect_holds(random_bytes(64, last));
}

TEST_P(OverDouble, AFailedCallClosesItsGroupAndEndsOnlyItsCommunicator) {
  const Tensor data = make(type, {4}, random_bytes(16, rank));
  const auto shift = [&](const Comm& over) {
    over.sendrecv(data.view(), next, data.view(), previous, {.stream = stream});
  };
  const Comm failing = Comm::nccl(world);
  nccl_double::judge = [](std::string_view function) {
    return function.find("ncclRecv") != std::string_view::npos ? ncclSystemError : ncclSuccess;
  };
  expect_error([&] { shift(failing); }, ErrorCode::nccl, {"ncclRecv failed: system error"});
  nccl_double::judge = nullptr;
  EXPECT_EQ(nccl_double::open_groups, 0);
  expect_error([&] { shift(failing); }, ErrorCode::nccl, {"system error", "aborted"});
  shift(comm);
  data.expect_holds(random_bytes(16, previous));
}

TEST_P(OverDouble, AnAsynchronousErrorSurfacesAndAbortsAnOwnedCommunicatorOnce) {
  const int live = nccl_double::live_communicators;
  const int aborts = nccl_double::aborts;
  const Tensor data = make(type, {4});
  {
    const Comm healthy = Comm::nccl(world);
    const Comm failing = Comm::nccl(world);
    Exchange exchange(failing, {}, {});
    Request request = failing.ibarrier({.stream = stream});
    exchange.start({}, {.stream = stream});
    failing.broadcast(data.view(), 0, {.stream = stream});
    nccl_double::async_error = ncclRemoteError;
    nccl_double::polls_before_async_error = 1;
    expect_error([&] { failing.synchronize(stream); }, ErrorCode::nccl,
                 {"remote error", "aborted"});
    nccl_double::async_error = ncclSuccess;
    expect_error([&] { failing.broadcast(data.view(), 0); }, ErrorCode::nccl, {"remote error"});
    expect_error([&] { return request.wait(); }, ErrorCode::nccl, {"remote error"});
    expect_error([&] { exchange.wait(); }, ErrorCode::nccl, {"remote error"});
  }
  comm.synchronize(stream);
  EXPECT_EQ(nccl_double::aborts - aborts, 1);
  EXPECT_EQ(nccl_double::live_communicators, live);
}

TEST_P(OverDouble, DroppingACommWaitsForTheOtherRanks) {
  std::optional owned = Comm::nccl(world);
  if (rank == 0) {
    owned.reset();
    for (int peer = 1; peer < ranks; ++peer)
      MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    return;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  int has_returned = 0;
  for (int i = 0; i < 100; ++i) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &has_returned, MPI_STATUS_IGNORE);
  EXPECT_EQ(has_returned, 0);
  owned.reset();
  MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

TEST_P(OverDouble, AnExceptionOnOneRankReachesItsHandler) {
  const Tensor data = make(type, {4});
  const int aborts = nccl_double::aborts;
  try {
    const Comm owned = Comm::nccl(world);
    Exchange exchange(owned, {{next, int32}}, {{previous, int32, 4}});
    // The peers never join this run, and keep their Comm until rank 0 is in its handler.
    if (rank == 0) {
      exchange.start({data.data()}, {.stream = stream});
      throw std::runtime_error("the program's own");
    }
    MPI_Barrier(MPI_COMM_WORLD);
  } catch (const std::runtime_error&) {
    MPI_Barrier(MPI_COMM_WORLD);
  }
  EXPECT_EQ(nccl_double::aborts - aborts, rank == 0 ? 1 : 0);
  comm.synchronize(stream);
}

// The verdict comes at exit, from the destructor that follows the Comm's.
TEST_P(OverDouble, AStaticCommIsLeftAtExit) {
  static struct Witness {
    int live = 0;
    ~Witness() {
      if (nccl_double::live_communicators == live) return;
      std::cerr << "a static Comm ended its NCCL communicator at exit\n";
      std::_Exit(1);
    }
  } witness;
  static struct Holder {
    Comm comm;
    ~Holder() { witness.live = nccl_double::live_communicators; }
  } holder{Comm::nccl(world)};
  EXPECT_EQ(holder.comm.size(), ranks);
}

TEST_P(OverDouble, ACommunicatorIsEndedOnlyIfNoGraphUsesIt) {
  const Tensor data = make(type, {4});
  const int live = nccl_double::live_communicators;
  for (const bool keeps_graph : {false, true}) {
    if (keeps_graph && ranks > 1) return;  // It takes a second to give up.
    std::optional owned = Comm::nccl(world);
    std::optional<Graph> graph(std::in_place, stream.handle(),
                               [&] { owned->broadcast(data.view(), 0, {.stream = stream}); });
    // CUDA tells of a graph's end a little later, on a thread of its own.
    const std::jthread late([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (!keeps_graph) graph.reset();
    });
    owned.reset();
    EXPECT_EQ(nccl_double::live_communicators - live, keeps_graph ? 1 : 0);
  }
  ncclCommDestroy(nccl_double::newest_communicator);
}

TEST_P(OverDouble, ASplitMakesACommunicatorForEachPartOnItsParentsGpu) {
  const int live = nccl_double::live_communicators;
  const Tensor data = make(type, {2, 3}, random_bytes(24, rank));
  {
    cudaSetDevice(1 - rank % 2);
    const Comm part = comm.split(rank % 2, -rank);
    cudaSetDevice(rank % 2);
    EXPECT_EQ(nccl_double::live_communicators, live + 1);
    EXPECT_EQ(part.rank(), (last - rank) / 2);
    part.broadcast(data.view(), 0, {.stream = stream});
    data.expect_holds(random_bytes(24, last - (last - rank) % 2));
  }
  EXPECT_EQ(nccl_double::live_communicators, live);
}

TEST_P(OverDouble, ARequestIsCompleteOnlyWhenItsPeersHaveCome) {
  const Tensor data = make(type, {2, 3}, random_bytes(24, rank));
  const auto start = [&] { return comm.ibroadcast(data.view(), last, {.stream = stream}); };
  Request request;
  if (rank == 0) {
    request = start();
    EXPECT_FALSE(request.test());
    const std::int64_t waits = emulator::counts().synchronizations;
    request.wait();
    EXPECT_EQ(emulator::counts().synchronizations, waits);
  }
  if (rank == 0 && ranks > 1) {
    expect_error([&] { return request.wait({.timeout = 5ms}); }, ErrorCode::timeout, {"broadcast"});
    EXPECT_FALSE(request.test());
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank > 0) request = start();
  request.wait({.timeout = 1h});
  EXPECT_TRUE(request.test());
  data.expect_holds(random_bytes(24, last));
}

// The emulator runs a stream only when something waits for it, so a missing wait gives old data.
TEST_P(OverDouble, AnotherStreamWaitsForARequest) {
  const OwnStream other;
  for (const bool is_message : {false, true}) {
    const Tensor data = make(type, {2, 3}, random_bytes(24, rank));
    const Buffer copied(Bytes(24), Memory::pinned);
    Request request;
    if (is_message) {
      if (rank < last) request = comm.irecv(data.view(), next, {.stream = stream});
      if (rank > 0) request = comm.isend(data.view(), previous, {.stream = stream});
    } else {
      request = comm.ibroadcast(data.view(), last, {.stream = stream});
    }
    request.wait({.stream = other.get()});
    pack(data.view(), bytes(copied.data(), 24), {.stream = other.get()});
    cudaStreamSynchronize(other.get());
    EXPECT_EQ(Bytes(copied.data(), copied.data() + 24), random_bytes(24, last));
    comm.synchronize(stream);
  }
}

TEST_P(OverDouble, AGraphHoldsRequestsAndBarriersButNoSumOfVotes) {
  const Comm fresh = Comm::nccl(world);
  const OwnStream other;
  const Tensor data = make(type, {2, 3}, random_bytes(24, rank));
  const Tensor copied = make(type, {2, 3});
  const int sums = nccl_double::sums_of_votes;
  {
    const Graph graph(other.get(), [&] {
      // The capture forks to the Comm's stream, and joins again through the request.
      fresh.ibarrier({.stream = other.get()}).wait({.stream = stream});
      EXPECT_EQ(nccl_double::sums_of_votes - sums, 1) << "a barrier is an all-reduce";
      for (int i = 0; i < RunningVote::calls_per_sum; ++i)
        fresh.broadcast(data.view(), last, {.stream = stream});
      fresh.ibroadcast(data.view(), last, {.stream = stream}).wait({.stream = other.get()});
      copy(data.view(), copied.view(), {.stream = other.get()});
    });
    EXPECT_EQ(nccl_double::sums_of_votes - sums, 1);
    graph.launch(stream.handle());
    graph.launch(stream.handle());
    fresh.broadcast(data.view(), last, {.stream = stream});
    EXPECT_EQ(nccl_double::sums_of_votes - sums, 2) << "the sum that was due comes afterwards";
    fresh.synchronize(stream);
  }
  copied.expect_holds(random_bytes(24, last));
}

TEST_P(OverDouble, VotesAreSummedAtFirstThenNowAndThenAndAtBarriers) {
  for (const bool agrees : {true, false}) {
    const Comm fresh = Comm::nccl(world, {.agree = agrees});
    const auto sums_in = [&](std::int64_t calls) {
      const int before = nccl_double::sums_of_votes;
      agree(fresh, calls);
      return nccl_double::sums_of_votes - before;
    };
    static_cast<void>(word.data());
    const emulator::Counts before = emulator::counts();
    EXPECT_EQ(sums_in(RunningVote::first_calls), agrees ? RunningVote::first_calls : 0);
    EXPECT_EQ(sums_in(RunningVote::calls_per_sum - 1), 0);
    EXPECT_EQ(sums_in(1 + RunningVote::calls_per_sum), agrees ? 2 : 0);
    const int sums = nccl_double::sums_of_votes;
    fresh.ibarrier({.stream = stream}).wait();
    EXPECT_EQ(nccl_double::sums_of_votes - sums, 1);
    EXPECT_EQ(emulator::counts().allocations, before.allocations);
    EXPECT_EQ(emulator::counts().synchronizations, before.synchronizations);
    fresh.synchronize(stream);
  }
}

TEST_P(OverDouble, AnEarlyMismatchIsReportedThoughItsCallNeverEnds) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  nccl_double::lets_ranks_differ = true;
  const int aborts = nccl_double::aborts;
  const Comm fresh = Comm::nccl(world);
  const Tensor data = make(type, {rank == last ? 5 : 4});
  agree(fresh, 1);
  fresh.synchronize(stream);
  expect_error(
      [&] {
        fresh.all_reduce(data.view(), Op::sum, {.stream = stream});
        fresh.synchronize(stream);
      },
      ErrorCode::mismatch, {"call 2, which here was all_reduce", "checked mode", "aborted"});
  EXPECT_EQ(nccl_double::aborts - aborts, 1);
  expect_error([&] { agree(fresh, 1); }, ErrorCode::mismatch, {"broadcast: ", "call 2"});
  expect_error([&] { fresh.send(data.view(), next); }, ErrorCode::mismatch, {"call 2"});
  cudaStreamSynchronize(stream.handle());
}

TEST_P(OverDouble, ALaterMismatchIsReportedWithItsRangeOfCalls) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  nccl_double::lets_ranks_differ = true;
  const auto other_op = [&](const Comm& over) {
    over.all_reduce(word.view(), rank == last ? Op::max : Op::sum, {.stream = stream});
  };
  // A plain sum of the two calls' hashes would be the same on all ranks.
  const auto other_order = [&](const Comm& over) {
    for (const int root : {0, 1})
      over.broadcast(word.view(), rank == last ? 1 - root : root, {.stream = stream});
  };
  const std::vector<std::pair<std::function<void(const Comm&)>, int>> mistakes{
      {[&](const Comm& over) { disagree(over); }, 1}, {other_op, 1}, {other_order, 2}};
  for (const auto& [mistake, calls] : mistakes) {
    const Comm fresh = Comm::nccl(world);
    agree(fresh, RunningVote::first_calls);
    mistake(fresh);
    agree(fresh, RunningVote::calls_per_sum - calls - 1);
    fresh.synchronize(stream);
    expect_error([&] { agree(fresh, 1), fresh.synchronize(stream); }, ErrorCode::mismatch,
                 {"calls 5 to 20, of which the last here was broadcast"});
  }
}

TEST_P(OverDouble, MessagesOfOtherSizesThanTheirReceivesAreFoundByTheNextSum) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  nccl_double::lets_ranks_differ = true;
  const Comm fresh = Comm::nccl(world);
  const Tensor one = make(type, {4});
  const Tensor other = make(type, {5});
  const auto send_both = [&](const Tensor& first, const Tensor& second) {
    if (rank == 0) fresh.group({{one.view(), last}, {other.view(), last}}, {}, {.stream = stream});
    if (rank == last) fresh.group({}, {{first.view(), 0}, {second.view(), 0}}, {.stream = stream});
    fresh.barrier({.stream = stream});
  };
  send_both(one, other);
  expect_error([&] { send_both(other, one); }, ErrorCode::mismatch, {"differed in size", "call 2"});
}

TEST_P(OverDouble, TheEndsOfMessagesMayBeCapturedInDifferentOrders) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to differ";
  const Comm fresh = Comm::nccl(world);
  const OwnStream captured;
  const std::array data{make(type, {4}, random_bytes(16, rank)),
                        make(type, {5}, random_bytes(20, rank))};
  std::array<std::optional<Graph>, 2> graphs;
  for (const int step : {0, 1}) {
    const int i = rank == 0 ? step : 1 - step;
    graphs[i].emplace(captured.get(), [&] {
      if (rank == 0) fresh.send(data[i].view(), last, {.stream = captured.get()});
      if (rank == last) fresh.recv(data[i].view(), 0, {.stream = captured.get()});
    });
  }
  for (const std::optional<Graph>& graph : graphs) graph->launch(stream.handle());
  fresh.barrier({.stream = stream});
  data[1].expect_holds(random_bytes(20, rank == last ? 0 : rank));
}

TEST_P(OverDouble, ACallThatOnlySomeRanksRefuseIsAMismatch) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  const Comm fresh = Comm::nccl(world);
  const auto refuse = [&] {
    expect_error([&] { fresh.broadcast(word.view(), ranks); }, ErrorCode::invalid_argument,
                 {"root"});
  };
  refuse();
  agree(fresh, 1);
  fresh.synchronize(stream);
  // Its next call then meets the one that the others have not refused.
  if (rank == last) refuse();
  expect_error([&] { agree(fresh, 1), fresh.synchronize(stream); }, ErrorCode::mismatch,
               {"call 2"});
}

TEST_P(OverDouble, ShapesThatMayDifferHideNoLaterMismatch) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  const Comm fresh = Comm::nccl(world);
  const View flat = tensor(word.data(), int8, {4}, {1});
  const View square = tensor(word.data(), int8, {2, 2}, {2, 1});
  fresh.broadcast(rank == last ? flat : square, 0, {.stream = stream});
  fresh.synchronize(stream);
  expect_error([&] { disagree(fresh), fresh.synchronize(stream); }, ErrorCode::mismatch,
               {"call 2"});
}

TEST_P(OverDouble, ASumThatMeetsAnotherCallsSumIsAMismatch) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  const Comm fresh = Comm::nccl(world);
  agree(fresh, RunningVote::first_calls);
  // An empty call moves nothing, so only its number tells of it.
  if (rank == 0) fresh.broadcast(View(word.data(), int32, 0), 0, {.stream = stream});
  expect_error([&] { fresh.barrier({.stream = stream}); }, ErrorCode::mismatch,
               {"here was barrier"});
}

TEST_P(OverDouble, ARankFarAheadOfItsGpuNeitherWaitsNorLosesAMismatch) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to be ahead";
  const Comm fresh = Comm::nccl(world);
  static_cast<void>(word.data());
  const auto run_ahead = [&] {
    for (std::size_t i = 0; i < RunningVote::slots + 2; ++i)
      fresh.ibarrier({.stream = stream}).wait();
    disagree_in_type(fresh);
    fresh.ibarrier({.stream = stream}).wait();
  };
  // No sum can end before the others begin.
  const emulator::Counts before = emulator::counts();
  if (rank == 0) run_ahead();
  EXPECT_EQ(emulator::counts().allocations, before.allocations);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank > 0) run_ahead();
  fresh.synchronize(stream);
  expect_error([&] { fresh.barrier({.stream = stream}); }, ErrorCode::mismatch, {"calls 65 to 69"});
}

TEST_P(OverDouble, RanksThatDifferInAgreeGetNoComm) {
  if (ranks == 1) GTEST_SKIP() << "it takes two to disagree";
  expect_error([&] { return Comm::nccl(world, {.agree = rank == 0}); }, ErrorCode::mismatch,
               {"ranks 0 and 1 differ in the option agree"});
}

TEST_P(OverDouble, AnotherThreadAbortsACommThatWaitsForAPeer) {
  const int aborts = nccl_double::aborts;
  const Comm fresh = Comm::nccl(world);
  // Each rank waits for a message that no one sends.
  Request request = fresh.irecv(word.view(), ranks > 1 ? next : no_peer, {.stream = stream});
  {
    const std::jthread watchdog([&] {
      std::this_thread::sleep_for(5ms);
      fresh.abort();
    });
    if (ranks > 1) {
      expect_error([&] { fresh.synchronize(stream); }, ErrorCode::aborted, {"synchronize"});
      expect_error([&] { return request.wait(); }, ErrorCode::aborted, {"aborted"});
    }
  }
  EXPECT_EQ(nccl_double::aborts - aborts, 1);
  expect_error([&] { agree(fresh, 1); }, ErrorCode::aborted, {"broadcast"});
  EXPECT_EQ(cudaStreamSynchronize(stream.handle()), cudaSuccess);
}

// The double ends the test if the abort enters NCCL while the group is open.
TEST_P(OverDouble, AnAbortWaitsForTheThreadThatIsInsideNccl) {
  const int aborts = nccl_double::aborts;
  static const Comm* victim = nullptr;
  const Comm fresh = Comm::nccl(world);
  victim = &fresh;
  nccl_double::judge = [](std::string_view function) {
    if (function.find("ncclRecv") != std::string_view::npos)
      std::thread([] { victim->abort(); }).join();
    return ncclSuccess;
  };
  expect_error(
      [&] { fresh.sendrecv(word.view(), next, word.view(), previous, {.stream = stream}); },
      ErrorCode::aborted, {"sendrecv", "has been aborted"});
  EXPECT_EQ(nccl_double::aborts - aborts, 1);
  cudaStreamSynchronize(stream.handle());
}

TEST_P(OverDouble, ABorrowedCommunicatorIsLeftForItsOwnerToAbort) {
  const Comm owner = Comm::nccl(world);
  const int aborts = nccl_double::aborts;
  const Comm borrowed(nccl_double::newest_communicator.load());
  borrowed.abort();
  EXPECT_EQ(nccl_double::aborts, aborts);
  expect_error([&] { agree(borrowed, 1); }, ErrorCode::aborted, {"broadcast"});
  agree(owner, 1);
  owner.synchronize(stream);
}

TEST_P(OverDouble, DataOnAnotherGpuIsRefused) {
  const int own = rank % 2;
  const Tensor near = make(type, {4}, random_bytes(16, rank));
  cudaSetDevice(1 - own);
  const Tensor far = make(type, {4});
  expect_error([&] { comm.all_reduce(far.view(), Op::sum); }, ErrorCode::wrong_memory,
               {"communicator is on GPU"});
  comm.broadcast(near.view(), 0, {.stream = stream});
  cudaSetDevice(own);
  near.expect_holds(random_bytes(16, 0));
}

DTPACK_OVER_NCCL(OverDouble);

}  // namespace
}  // namespace dtpack::test
