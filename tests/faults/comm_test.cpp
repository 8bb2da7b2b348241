// Faults in messages, collectives and exchanges, between a rank and its mirror.
#include "dtpack/dispatch.hpp"
#include "dtpack/exchange.hpp"
#include "injector.hpp"
#include "mpi_calls.hpp"
#include "support/expect.hpp"
#include "sweep.hpp"

namespace dtpack::test {
namespace {

constexpr int mirror = 1;

class FaultsWithAPeer : public testing::Test {
 protected:
  void SetUp() override { has_mirror_rank = true; }
  void TearDown() override {
    has_mirror_rank = holds_sends = echoes_votes = mirror_sends_unasked = false;
  }

  /// Runs `work(trial, comm, source, destination)`, with two ragged views of 8 ints.
  template <class Work>
  static void sweep_over_comm(std::initializer_list<Place> places, const Work& work) {
    sweep(places, [&](Trial& trial) {
      std::optional<Comm> comm;
      std::optional<View> source;
      std::optional<View> destination;
      trial.connect(comm);
      trial.step([&] {
        source.emplace(trial.stage.first(), ragged());
        destination.emplace(trial.stage.second(), source->type());
      });
      if (!trial.is_spoilt) work(trial, *comm, *source, *destination);
    });
  }
};

View spaced(int* first, std::int64_t count) { return tensor(first, int32, {count}, {2}); }

TEST_F(FaultsWithAPeer, BlockingMessages) {
  sweep_over_comm({Place::host, Place::device, Place::cuda_aware},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const MessageOptions options{.stream = trial.stage.stream};
                    trial.move([&] {
                      comm.send(source, mirror, options);
                      comm.recv(destination, mirror, options);
                    });
                  });
}

TEST_F(FaultsWithAPeer, NonblockingMessages) {
  sweep_over_comm({Place::host, Place::device},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const Stream stream = trial.stage.stream;
                    const Route route = stream.given() ? Route::automatic : Route::datatype;
                    trial.has_several_requests = true;
                    trial.move([&] {
                      Request receive = comm.irecv(destination, mirror, {.stream = stream});
                      EXPECT_FALSE(receive.test());
                      comm.isend(source, mirror, {.stream = stream, .route = route}).wait();
                      receive.wait();
                    });
                  });
}

TEST_F(FaultsWithAPeer, ListsAsOneMessage) {
  sweep_over_comm({Place::host},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const Stage& stage = trial.stage;
                    trial.move([&] {
                      comm.send({spaced(stage.first(), 4), source}, mirror);
                      EXPECT_EQ(comm.probe(mirror).bytes, 48);
                      comm.recv({destination, spaced(stage.second() + 20, 4)}, mirror);
                    });
                  });
}

// Whatever fails meanwhile, no MPI request is left that could write into the staging buffers.
TEST_F(FaultsWithAPeer, DroppedRequests) {
  sweep_over_comm({Place::host, Place::device}, [](Trial& trial, const Comm& comm,
                                                   const View& source, const View& destination) {
    const Stream stream = trial.stage.stream;
    std::array<Request, 3> requests;
    trial.step([&] {
      requests[0] = comm.irecv(spaced(trial.stage.second() + 20, 4), mirror, {stream, 1});
    });
    trial.step([&] { requests[1] = comm.irecv(destination, mirror, {stream, 2}); });
    trial.step([&] { requests[2] = comm.isend(source, mirror, {stream, 2}); });
    trial.step([&] { requests = {}; }, Aftermath::lost);
    trial.move([&] { comm.sendrecv(source, mirror, destination, mirror, {stream, 1}); });
  });
}

TEST_F(FaultsWithAPeer, Groups) {
  sweep_over_comm({Place::host, Place::cuda_aware, Place::nccl},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const Stage& stage = trial.stage;
                    trial.move([&] {
                      // The first index is also their count, and packing then takes two steps.
                      const View chosen =
                          indexed(View(stage.first(), int32, 4), View(stage.first(), int32, 4), 0,
                                  {.count = stage.first()});
                      comm.group({{source, mirror}, {chosen, mirror}},
                                 {{destination, mirror}, {spaced(stage.second() + 20, 4), mirror}},
                                 {.stream = stage.stream});
                    });
                  });
}

TEST_F(FaultsWithAPeer, CollectivesThatMove) {
  mirror_sends_unasked = true;
  sweep_over_comm({Place::host, Place::device, Place::nccl},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const Stage& stage = trial.stage;
                    const CollectiveOptions options{.stream = stage.stream};
                    const auto both = [&] { return spaced(stage.second(), 16); };
                    trial.move([&] { comm.broadcast(destination, mirror, options); });
                    trial.move([&] { comm.all_gather(source, both(), {}, options); });
                    trial.move([&] { comm.all_to_all(both(), both(), {}, {}, options); });
                  });
}

TEST_F(FaultsWithAPeer, Reductions) {
  sweep_over_comm({Place::host, Place::device, Place::nccl},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const ReduceOptions options{.stream = trial.stage.stream};
                    trial.move([&] { comm.all_reduce({source, destination}, Op::sum, options); });
                    trial.move([&] {
                      comm.reduce_scatter(spaced(trial.stage.first(), 16), destination, Op::sum, {},
                                          options);
                    });
                  });
}

TEST_F(FaultsWithAPeer, TheComparisonInFull) {
  echoes_votes = true;
  sweep_over_comm(
      {Place::host, Place::nccl},
      [](Trial& trial, const Comm& comm, const View& /*source*/, const View& /*destination*/) {
        const Stage& stage = trial.stage;
        trial.move([&] {
          comm.all_to_all(spaced(stage.first(), 16), spaced(stage.second(), 16), {}, {},
                          {.stream = stage.stream, .checked = true});
        });
      });
}

TEST_F(FaultsWithAPeer, RootedCollectives) {
  mirror_sends_unasked = true;
  sweep_over_comm({Place::host, Place::nccl}, [](Trial& trial, const Comm& comm, const View& source,
                                                 const View& destination) {
    const Stage& stage = trial.stage;
    const CollectiveOptions options{.stream = stage.stream};
    const auto beside = [&] { return spaced(stage.second() + 20, 8); };
    trial.move([&] { comm.gather(source, {destination, beside()}, 0, options); });
    trial.move([&] { comm.scatter(spaced(stage.first(), 16), destination, 0, {}, options); });
    trial.move([&] { comm.reduce(source, 0, Op::sum, {.stream = stage.stream}); });
  });
}

TEST_F(FaultsWithAPeer, CollectivesInFlightTogether) {
  mirror_sends_unasked = true;
  sweep_over_comm({Place::host, Place::device, Place::nccl},
                  [](Trial& trial, const Comm& comm, const View& source, const View& destination) {
                    const Stream stream = trial.stage.stream;
                    trial.has_several_requests = true;
                    trial.move([&] {
                      Request sum = comm.iall_reduce(source, Op::sum, {.stream = stream});
                      Request barrier = comm.ibarrier({.stream = stream});
                      Request largest = comm.ireduce(destination, 0, Op::max, {.stream = stream});
                      largest.wait();
                      barrier.wait();
                      while (!sum.test()) {
                      }
                    });
                  });
}

TEST_F(FaultsWithAPeer, DroppedAndAbortedCollectives) {
  sweep_over_comm({Place::host, Place::nccl}, [](Trial& trial, const Comm& comm, const View& source,
                                                 const View& destination) {
    const ReduceOptions options{.stream = trial.stage.stream};
    trial.move([&] { comm.all_reduce(source, Op::sum, options); });
    trial.has_several_requests = true;
    std::array<Request, 2> requests;
    trial.step([&] { requests[0] = comm.iall_reduce(source, Op::sum, options); }, Aftermath::lost);
    trial.step([&] { requests[1] = comm.iall_reduce(destination, Op::sum, options); },
               Aftermath::lost);
    trial.step([&] { requests[0] = {}, comm.abort(); }, Aftermath::lost);
  });
}

TEST_F(FaultsWithAPeer, ADispatch) {
  sweep_over_comm(
      {Place::host, Place::device, Place::nccl},
      [](Trial& trial, const Comm& comm, const View& /*source*/, const View& /*destination*/) {
        const Stage& stage = trial.stage;
        const auto rows = [&] { return spaced(stage.second(), 4); };
        const auto binned = [&] { return spaced(stage.second() + 20, 4); };
        std::optional<Dispatch> dispatch;
        trial.step([&] {
          dispatch.emplace(comm, View(stage.first(), int32, 4), DispatchOptions{2, stage.stream});
        });
        trial.move([&] { dispatch->forward(rows(), binned(), {stage.stream}); });
        trial.move([&] { dispatch->backward(binned(), rows(), {stage.stream}); });
        trial.step([&] { dispatch.reset(); }, Aftermath::lost);
      });
}

TEST_F(FaultsWithAPeer, ASplit) {
  sweep_over_comm({Place::host, Place::nccl}, [](Trial& trial, const Comm& comm, const View& source,
                                                 const View& /*destination*/) {
    std::optional<Comm> part;
    trial.step([&] { part = comm.split(0); });
    trial.move([&] { part->all_reduce(source, Op::sum, {.stream = trial.stage.stream}); });
    trial.step([&] { part.reset(); }, Aftermath::lost);
  });
}

TEST_F(FaultsWithAPeer, LargeReductions) {
  sweep({Place::host}, [](Trial& trial) {
    std::optional<Comm> comm;
    trial.connect(comm);
    const auto ints = [&](std::int64_t count) { return View(trial.stage.first(), int32, count); };
    trial.move([&] { comm->all_reduce(ints(5000), Op::sum); });
    trial.move([&] { comm->all_reduce(ints(5000), Op::lor); });
    trial.move([&] { comm->reduce_scatter(ints(5000), ints(2500), Op::sum); });
  });
}

TEST_F(FaultsWithAPeer, AnExchangeOfSeveralRounds) {
  sweep({Place::host, Place::device, Place::nccl}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    std::optional<Comm> comm;
    std::optional<Exchange> exchange;
    trial.connect(comm);
    trial.step([&] {
      const Type column = vector(56, 1, 2, int32);
      const std::array<Region, 2> regions{{{mirror, column}, {0, ragged(), 1000}}};
      exchange.emplace(*comm, regions, regions, ExchangeOptions{.max_scratch_bytes = 384});
    });
    trial.move(
        [&] {
          exchange->start({stage.first()}, {stage.second()}, {.stream = stage.stream});
          try {
            exchange->wait();
          } catch (const Error&) {
            // A wait that cannot tell whether its stream is being captured leaves the run in
            // flight.
            if (injector.fault != Fault::cuda) throw;
            trial.may_lose_error = true;
            exchange->wait();
          }
        },
        Aftermath::spoilt);
  });
}

TEST_F(FaultsWithAPeer, TheSendsOfAFailedRunKeepTheirScratchUntilTheyEnd) {
  Stage stage(Place::host);
  MPI_Comm_dup(MPI_COMM_WORLD, &stage.raw);
  const Comm comm(stage.raw);
  const auto held_blocks = [] { return release_cached_memory(), live_allocator_blocks(); };
  const std::int64_t before = held_blocks();
  {
    Exchange exchange(comm, {{mirror, ragged()}}, {{mirror, ragged(), 100}});
    holds_sends = true;
    exchange.start({stage.first()});
    holds_sends = false;
    injector = {.fault = Fault::mpi, .countdown = 1, .only = "MPI_Test"};
    expect_error([&] { return exchange.test(); }, ErrorCode::mpi, {"MPI_Test"});
    EXPECT_EQ(held_blocks(), before + 1);
    discard_messages();
  }
  comm.all_to_all(spaced(stage.first(), 2), spaced(stage.second(), 2));
  EXPECT_EQ(held_blocks(), before);
  MPI_Comm_free(&stage.raw);
}

}  // namespace
}  // namespace dtpack::test
