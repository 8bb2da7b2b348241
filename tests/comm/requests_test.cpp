// Transfers in flight: their order, what they own, and what dropping them does.
#include "fixture.hpp"

namespace dtpack::test {
namespace {

class Requests : public OnPath {};

TEST_P(Requests, MatchInTheOrderPostedWhateverTheOrderWaited) {
  std::vector<Data> sources;
  std::vector<Data> destinations;
  std::vector<Request> requests;
  for (int i = 0; i < 6; ++i) {
    const std::int64_t size = i % 2 == 0 ? rendezvous_bytes : eager_bytes;
    sources.push_back(make(i < 3 ? short_blocks(size) : dense(size), i));
    destinations.push_back(make(i % 3 == 0 ? dense(size) : long_blocks(size), 10 + i));
    requests.push_back(comm.irecv(destinations.back().view(), peer, options()));
    requests.push_back(comm.isend(sources.back().view(), peer, options()));
  }
  for (std::size_t i = requests.size(); i-- > 0;) {
    EXPECT_EQ(requests[i].wait(), (Status{peer, 0, sources[i / 2].view().size()}));
  }
  for (int i = 0; i < 6; ++i) destinations[i].expect_received(sources[i].packed());
}

TEST_P(Requests, PollingCompletesAReceive) {
  const Bytes message = random_bytes(rendezvous_bytes - 8, 1);
  const Data destination = make(short_blocks(rendezvous_bytes), 2);
  if (rank == 0) {
    barrier();
    send_bytes(message, 8);
    return;
  }
  Request request = comm.irecv(destination.view(), any_source, options(any_tag));
  EXPECT_FALSE(request.test());
  barrier();
  while (!request.test()) {
  }
  destination.expect_received(message);
  EXPECT_EQ(request.wait(), (Status{peer, 8, rendezvous_bytes - 8}));
}

class StagingBytes final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Memory /*memory*/) override {
    held += bytes;
    return ::operator new(bytes);
  }
  void deallocate(void* block, std::size_t bytes, Memory /*memory*/) noexcept override {
    held -= bytes;
    ::operator delete(block);
  }

  std::size_t held = 0;
};

TEST_F(TwoRanks, AFinishedRequestHoldsNoBufferAndSmallMessagesAgeItOut) {
  const Data source(short_blocks(rendezvous_bytes), Memory::host, 1);
  const Data destination(short_blocks(rendezvous_bytes), Memory::host, 2);
  const auto allocator = std::make_shared<StagingBytes>();
  set_allocator(allocator);
  Request receive = comm.irecv(destination.view(), peer, {.route = Route::packed});
  Request send = comm.isend(source.view(), peer, {.route = Route::packed});
  EXPECT_GE(allocator->held, 2 * rendezvous_bytes);
  // Testing this one drives the other two.
  std::array<int, 1> word{};
  Request pending = comm.irecv(word, peer, {.tag = 1});
  for (int arrived = 0; arrived == 0;) {
    EXPECT_FALSE(pending.test());
    arrived = destination.buffer().read() == destination.after(source.packed()) ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &arrived, 1, MPI_INT, MPI_LAND, raw);
  }
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(pending.test());
  barrier();
  const std::array<int, 1> one{1};
  comm.send(one, peer, {.tag = 1});
  pending.wait();
  for (int i = 0; i < 1000; ++i) comm.sendrecv(one, peer, word, peer, {.tag = 1});
  EXPECT_EQ(allocator->held, 0);
  set_allocator(nullptr);
  EXPECT_EQ(receive.wait().bytes, rendezvous_bytes);
  EXPECT_EQ(send.wait().bytes, rendezvous_bytes);
}

/// Receives that never get a message, into irregular layouts that all span one array.
class IrregularHalo : public TwoRanks {
 protected:
  static constexpr std::int64_t neighbors = 50;
  static constexpr std::int64_t rows = 40;

  IrregularHalo() {
    for (std::int64_t i = 0; i < neighbors; ++i) layouts.push_back(layout(i, i));
  }

  static std::int64_t place(std::int64_t neighbor, std::int64_t row) {
    return row * neighbors + (neighbor + row * row) % neighbors;
  }
  /// In one row it has the element of the neighbor `robbed`.
  static Type layout(std::int64_t neighbor, std::int64_t robbed) {
    std::vector<std::int64_t> places;
    places.reserve(rows);
    for (std::int64_t row = 0; row < rows; ++row)
      places.push_back(place(row == rows / 2 ? robbed : neighbor, row));
    return indexed_block(1, places, int32);
  }
  std::vector<Request> post(std::int64_t count) {
    std::vector<Request> requests;
    requests.reserve(count);
    for (std::int64_t i = 0; i < count; ++i)
      requests.push_back(comm.irecv(View(mesh.data(), layouts[i]), peer));
    return requests;
  }

  std::vector<int> mesh = std::vector<int>((rows + 1) * neighbors);
  std::vector<Type> layouts;
};

TEST_F(IrregularHalo, AmongAFewTheFirstOverlapIsRefusedWhateverWasTakenBefore) {
  const Type robber = layout(8, 3);
  for (int step = 0; step < 3; ++step) {
    static_cast<void>(post(9));
    const std::vector<Request> requests = post(8);
    const auto expect_refused = [&](const View& view) {
      expect_error([&] { return comm.irecv(view, peer); }, ErrorCode::overlap, {"in flight"});
    };
    for (int again = 0; again < 20; ++again) expect_refused(View(mesh.data(), robber));
    expect_refused(View(mesh.data() + neighbors, layouts[8]));
    expect_refused(View(&mesh[place(5, rows / 2)], int32));
  }
}

TEST_F(IrregularHalo, AmongManyAnOverlapIsRefusedWithinAFewSteps) {
  {
    const std::vector<Request> requests = post(neighbors);
    expect_error([&] { return comm.irecv(View(mesh.data(), layouts[0]), peer); },
                 ErrorCode::overlap, {"in flight"});
  }
  layouts.back() = layout(neighbors - 1, 0);
  const auto run_steps = [&] {
    for (int step = 0; step < 3; ++step) static_cast<void>(post(neighbors));
  };
  expect_error(run_steps, ErrorCode::overlap, {"in flight"});
}

TEST_P(Requests, OutliveTheirTypeAndComm) {
  const Sample layout = twin::indexed({900, 5000, 7}, {6000, 0, 5500}, twin::basic(Basic::int64));
  const Data data = make(layout, rank);
  Request request;
  {
    const Comm brief(raw, {.cuda_aware = GetParam().cuda_aware});
    const View view(data.buffer().data(), Type::parse(layout.type.to_string()));
    request = rank == 0 ? brief.isend(view, peer, options()) : brief.irecv(view, peer, options());
  }
  barrier();
  request.wait();
  data.expect_received(make(layout, 0).packed());
}

TEST_P(Requests, DroppedReceiveIsCancelled) {
  const Bytes message = random_bytes(rendezvous_bytes, 1);
  const Data dropped = make(short_blocks(rendezvous_bytes), 2);
  const Data kept = make(short_blocks(rendezvous_bytes), 3);
  if (rank == 1) static_cast<void>(comm.irecv(dropped.view(), peer, options()));
  barrier();
  if (rank == 0) return send_bytes(message);
  comm.recv(kept.view(), peer, options());
  kept.expect_received(message);
  dropped.expect_untouched();
}

TEST_P(Requests, DroppedReceiveThatHasItsMessageCompletes) {
  const Bytes message = random_bytes(rendezvous_bytes, 1);
  const Data destination = make(short_blocks(rendezvous_bytes), 2);
  if (rank == 0) {
    send_bytes(message);
    return barrier();
  }
  Request request = comm.irecv(destination.view(), peer, options());
  barrier();
  request = Request();
  destination.expect_received(message);
}

TEST_P(Requests, CancelWithdrawsAReceiveOrCompletesIt) {
  const Bytes message = random_bytes(rendezvous_bytes, 1);
  if (rank == 0) {
    barrier();
    send_bytes(message);
    return barrier();
  }
  const Data early = make(short_blocks(rendezvous_bytes), 2);
  const Data late = make(short_blocks(rendezvous_bytes), 3);
  Request withdrawn = comm.irecv(early.view(), peer, options());
  EXPECT_TRUE(withdrawn.cancel());
  EXPECT_EQ(withdrawn.wait(), Status());
  Request matched = comm.irecv(late.view(), peer, options());
  barrier();
  barrier();
  EXPECT_FALSE(matched.cancel());
  EXPECT_EQ(matched.wait(), (Status{peer, 0, rendezvous_bytes}));
  early.expect_untouched();
  late.expect_received(message);
}

TEST_P(Requests, ASendCannotBeCancelledAndGoesOn) {
  const Data source = make(short_blocks(rendezvous_bytes), 1);
  if (rank == 1) {
    barrier();
    EXPECT_TRUE(receive_bytes() == source.packed());
    return;
  }
  Request request = comm.isend(source.view(), peer, options());
  expect_error([&] { return request.cancel(); }, ErrorCode::unsupported, {"isend", "in flight"});
  barrier();
  EXPECT_EQ(request.wait().bytes, rendezvous_bytes);
}

TEST_P(Requests, TheNextCollectiveThrowsTheFailureOfADroppedOne) {
  const Data other = make(dense(eager_bytes * (rank + 1)), rank);
  Request request = comm.ibroadcast(other.view(), 0);
  if (rank == 0) expect_error([&] { return request.wait(); }, ErrorCode::mismatch, {"broadcast"});
  request = Request();
  const Data data = make(dense(eager_bytes), rank);
  expect_error([&] { comm.broadcast(data.view(), 0); }, ErrorCode::mismatch, {"dropped"});
  data.expect_untouched();
  comm.broadcast(data.view(), 0);
  data.expect_received(make(dense(eager_bytes), 0).packed());
}

TEST_P(Requests, SoItDoesForADroppedReceiveThatHasLostItsMessage) {
  if (is_multithreaded()) MPI_Comm_set_errhandler(raw, MPI_ERRORS_RETURN);
  const Data destination = make(dense(eager_bytes), 2);
  Request request;
  if (rank == 1) request = comm.irecv(destination.view(), peer, options());
  if (rank == 0) send_bytes(random_bytes(rendezvous_bytes, 1));
  barrier();
  request = Request();
  expect_error([&] { comm.barrier(); }, ErrorCode::truncated, {"dropped", "irecv"});
  comm.barrier();
}

TEST_P(Requests, AFreedCommunicatorIsRefusedThoughItsHandleIsUsedAgain) {
  MPI_Comm brief = MPI_COMM_NULL;
  MPI_Comm_dup(raw, &brief);
  const Comm stale(brief);
  MPI_Comm_free(&brief);
  MPI_Comm_dup(raw, &brief);
  const Data data = make(dense(eager_bytes), 1);
  const auto expect_refused = [](const auto& call) {
    expect_error(call, ErrorCode::invalid_argument, {"has been freed"});
  };
  expect_refused([&] { stale.send(data.view(), peer); });
  expect_refused([&] { return stale.irecv(data.view(), peer); });
  expect_refused([&] { return stale.group({}, {}); });
  expect_refused([&] { return stale.iprobe(peer); });
  expect_refused([&] { stale.barrier(); });
  MPI_Comm_free(&brief);
}

TEST_P(Requests, DroppedSendsArriveIntact) {
  // Each send takes the staging buffer that the one before has given back.
  for (int i = 0; i < 4; ++i) {
    const Data source = make(short_blocks(rendezvous_bytes), i);
    if (rank == 0) {
      static_cast<void>(comm.isend(source.view(), peer, options()));
    } else {
      EXPECT_TRUE(receive_bytes() == source.packed());
    }
  }
}

DTPACK_ON_EVERY_PATH(Requests);

}  // namespace
}  // namespace dtpack::test
