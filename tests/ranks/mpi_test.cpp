// What needs MPI itself, or a backend's own messages, and so does not run on threads.
#include <gmock/gmock.h>
#include <mpi.h>
#include <sys/resource.h>

#include <stdexcept>

#include "exchanges.hpp"
#include "halo.hpp"
#include "model/arithmetic.hpp"
#include "spy.hpp"

namespace dtpack::test {
namespace {

using Groups = OnRanks;

TEST_P(Groups, WhereIndicesMakeDestinationsMeetTheLastWins) {
  for (const std::int64_t columns : {3, 20'000}) {
    const Buffer source(numbers({3, columns}, rank), memory);
    const Buffer index(bytes_of(std::vector<std::int64_t>{1}), memory);
    const auto rows = [&](const Buffer& array, std::int64_t first, std::int64_t count) {
      return tensor(array.data() + 4 * first * columns, int32, {count, columns}, {columns, 1});
    };
    for (const bool is_one_message : {false, true}) {
      const Buffer destination(Bytes(8 * columns), memory);
      const View whole = rows(destination, 0, 2);
      const View chosen = indexed(whole, View(index.data(), int64));
      if (!is_one_message) {
        comm.group({{rows(source, 0, 1), next}, {rows(source, 1, 2), next}},
                   {{chosen, previous}, {whole, previous}}, {.stream = stream});
      } else if (ranks > 1 && rank < 2) {
        rank == 0 ? comm.send(rows(source, 0, 3), 1, {.stream = stream})
                  : static_cast<void>(comm.recv({chosen, whole}, 0, {.stream = stream}));
      }
      if (stream.given()) comm.synchronize(stream);
      if (is_one_message && rank != 1) continue;
      EXPECT_TRUE(same_bytes(destination.read(),
                             part_of(numbers({3, columns}, previous), {3, columns}, 0, 1, 2)));
    }
  }
}

TEST_P(Groups, PassMessagesAroundARingInBothDirections) {
  const Shape shape{90, 300};
  const Tensor forward = make(counted, shape, numbers(shape, rank));
  const Tensor backward = make(counted, {7}, numbers({7}, rank), 1);
  const Tensor from_previous = make(counted, shape, {}, 2);
  const Tensor from_next = make(counted, {7}, {}, 3);
  const std::vector<Status> statuses = comm.group(
      {{forward.view(), next}, {forward.view(), no_peer}, {backward.view(), previous}},
      {{from_previous.view(), previous}, {from_next.view(), no_peer}, {from_next.view(), next}},
      {.stream = stream});
  EXPECT_EQ(statuses, (std::vector<Status>{{previous, 0, 90 * 300 * 4}, {}, {next, 0, 28}}));
  from_previous.expect_holds(numbers(shape, previous));
  from_next.expect_holds(numbers({7}, next));
}

TEST_P(Groups, RefuseViewsThatShareBytes) {
  const Tensor a = make(counted, {2, 6});
  expect_error([&] { comm.group({}, {{a.view(), next}, {a.view(), previous}}); },
               ErrorCode::overlap, {"two destinations"});
  expect_error([&] { comm.group({{a.view(), next}}, {{a.view(), previous}}); }, ErrorCode::overlap,
               {"sent and received"});
  a.expect_untouched();
}

DTPACK_OVER_MPI_ALONE(Groups);
DTPACK_OVER_NCCL(Groups);

using CollectivesOverMpi = OnRanks;

TEST_P(CollectivesOverMpi, TheyLeaveTheCallersMessagesAloneAndShareOneDuplicate) {
  int arrived = 0;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  MPI_Irecv(&arrived, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
  const Tensor source = make(counted, {ranks}, bytes_of(std::vector<int>(ranks, 5)));
  const Tensor destination = make(counted, {ranks});
  // Only rank 0 takes a new Comm.
  (rank == 0 ? Comm(MPI_COMM_WORLD, {.cuda_aware = false}) : comm)
      .all_to_all(source.view(), destination.view(), {}, {}, {.stream = stream});
  destination.expect_holds(source.values());
  MPI_Send(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
  EXPECT_EQ(arrived, previous);
}

TEST_P(CollectivesOverMpi, ANewCommTakesNoDataFromACallThatWasAborted) {
  if (ranks != 2) GTEST_SKIP() << "it is written for 2 ranks";
  // It stays, since messages that nobody receives are left on its duplicate.
  MPI_Comm shared = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &shared);
  std::vector<int> data{1};
  const Comm first(shared);
  first.barrier();
  const Request stale = rank == 0 ? first.iall_reduce(data, Op::sum) : Request();
  first.abort();
  MPI_Barrier(MPI_COMM_WORLD);

  const Comm second(shared);
  const WaitOptions briefly{.timeout = std::chrono::milliseconds(100)};
  if (rank == 0) {
    expect_error([&] { second.all_reduce(data, Op::sum); }, ErrorCode::aborted, {"duplicate"});
  } else {
    Request request = second.iall_reduce(data, Op::sum);
    expect_error([&] { request.wait(briefly); }, ErrorCode::timeout, {"all_reduce"});
    second.abort();
  }
  EXPECT_EQ(data[0], 1);
}

// MPI gives a freed communicator's context to the next, with any messages that were left in it.
TEST_P(CollectivesOverMpi, ANewCommunicatorTakesNoDataFromAFreedOne) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const bool is_abandoned : {true, false}) {
    MPI_Comm duplicate = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    {
      const Comm fresh(duplicate, {.shared_memory = false});
      fresh.barrier();
      std::vector<int> data{is_abandoned ? 100 : 1};
      if (!is_abandoned) {
        fresh.all_reduce(data, Op::sum);
        EXPECT_EQ(data[0], ranks);
      } else if (rank == 0) {
        const Request stale = fresh.iall_reduce(data, Op::sum);
        fresh.abort();
      }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&duplicate);
  }
}

TEST_P(CollectivesOverMpi, TheyWorkOnASubcommunicator) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &half);
  const Tensor data = make(counted, {3, 2}, numbers({6}, rank));
  Comm(half, {.cuda_aware = false}).broadcast(data.view(), 0, {.stream = stream});
  data.expect_holds(numbers({6}, std::min(rank | 1, last)));
  MPI_Comm_free(&half);
}

TEST_P(CollectivesOverMpi, AGroupTakesATagForEachMessage) {
  const Tensor first = make(counted, {4}, numbers({4}, 1));
  const Tensor second = make(counted, {4}, numbers({4}, 2));
  const Tensor a = make(counted, {4});
  const Tensor b = make(counted, {4});
  comm.group({{first.view(), next, 1}, {second.view(), next}},
             {{b.view(), previous}, {a.view(), previous, 1}}, {.stream = stream, .tag = 2});
  a.expect_holds(numbers({4}, 1));
  b.expect_holds(numbers({4}, 2));
}

DTPACK_OVER_MPI_ALONE(CollectivesOverMpi);

using MessagesInFlight = OnRanks;

TEST_P(MessagesInFlight, KeepLaterCallsFromTheirBytesButNotFromReadingTheirSources) {
  const MessageOptions options{.stream = stream};
  const Tensor source = make(counted, {3, 5}, numbers({3, 5}, rank));
  const Tensor first = make(counted, {3, 5}, {}, 1);
  const Tensor second = make(counted, {3, 5}, {}, 2);
  std::array requests{comm.irecv(first.view(), previous, options),
                      comm.isend(source.view(), next, options),
                      comm.isend(source.view(), next, options)};
  const auto expect_refused = [](const char* phrase, const auto& call) {
    expect_error(call, ErrorCode::overlap, {phrase});
  };
  const char* const written = "bytes that an earlier irecv in flight writes";
  const char* const read = "writes bytes that an earlier isend in flight reads";
  expect_refused(written, [&] { return comm.irecv(first.view(), previous, options); });
  expect_refused(written, [&] { return comm.isend(first.view(), next, options); });
  expect_refused(written, [&] { comm.send(first.view(), next, options); });
  expect_refused(written, [&] { comm.group({{first.view(), next}}, {}, options); });
  expect_refused(read, [&] { comm.recv({second.view(), source.view()}, previous, options); });
  expect_refused(read,
                 [&] { comm.sendrecv(second.view(), next, source.view(), previous, options); });
  comm.recv(first.view(), no_peer, options);
  comm.recv(second.view(), previous, options);
  for (Request& request : requests) request.wait();
  first.expect_holds(numbers({3, 5}, previous));
  second.expect_holds(numbers({3, 5}, previous));
  comm.sendrecv(first.view(), next, source.view(), previous, options);
}

DTPACK_OVER_MPI_ALONE(MessagesInFlight);

using ExchangesBesideMpi = Exchanges;

TEST_P(ExchangesBesideMpi, AFailedSendIsThrownAgainAndLeavesNoReceivePosted) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Tensor source = make(Basic::int32, {8});
  const Tensor destination = make(Basic::int32, {8}, {}, 3 - rank % 4);
  comm = launcher->new_comm({.agree = false, .shared_memory = false});
  Exchange exchange(comm, {all_of(source, next)}, {all_of(destination, previous)});
  spoil_next_isend();
  expect_error([&] { exchange.start({source.data()}, {destination.data()}, {.stream = stream}); },
               ErrorCode::mpi, {"MPI_Isend"});
  expect_error([&] { exchange.wait(); }, ErrorCode::mpi, {"MPI_Isend"});
  destination.expect_untouched();
}

TEST_P(ExchangesBesideMpi, AReceiveMayComeBetweenStartAndWait) {
  constexpr std::int64_t count = (512 << 10) / 4;
  const Tensor source = make(counted, {count}, numbers({count}, rank));
  const Tensor sum = make(counted, {count}, numbers({count}, 99), 1);
  Exchange exchange(comm, {all_of(source, next)}, {all_of(sum, previous)}, {.op = Op::sum});
  Bytes expected = sum.values();
  for (int run = 0; run < 2; ++run) {
    exchange.start({source.data()}, {sum.data()}, {.stream = stream});
    // No rank's wait ends unless the ranks that sit in recv move their runs on.
    if (rank > 0) comm.recv(bytes(nullptr, 0), previous);
    exchange.wait();
    if (rank < last) comm.send(bytes(nullptr, 0), next);
    expected = combined(Op::sum, counted, expected, numbers({count}, previous));
  }
  sum.expect_holds(expected);
}

DTPACK_OVER_MPI(ExchangesBesideMpi);

using DirectExchanges = Exchanges;

TEST_P(DirectExchanges, TakeNoScratch) {
  const ScratchMeter meter;
  const Halo halo(rank, ranks);
  const Buffer a(bytes_of(halo.before(0)), memory);
  const Buffer b(bytes_of(halo.before(1)), memory);
  Exchange exchange(comm, halo.sends, halo.receives,
                    {.fields = 2, .max_scratch_bytes = 0, .route = Route::datatype});
  exchange.start({a.data(), b.data()});
  exchange.wait();
  EXPECT_TRUE(same_bytes(a.read(), bytes_of(halo.filled(0))));
  EXPECT_TRUE(same_bytes(b.read(), bytes_of(halo.filled(1))));
  EXPECT_EQ(meter.peak(), 0);
}

TEST_P(DirectExchanges, MeetAPeerThatTakesChunks) {
  const ScratchMeter meter;
  // Rank 2's strides would be negative.
  const bool is_direct = rank < 2 && rank != last;
  check_ring({37, 101},
             {.max_scratch_bytes = 4096, .route = is_direct ? Route::datatype : Route::packed});
  if (is_direct) {
    EXPECT_EQ(meter.peak(), 0);
  }
}

TEST_P(DirectExchanges, RefuseWhatMpiCannotDo) {
  const auto set_up = [&](const Type& type, ExchangeOptions options) {
    options.route = Route::datatype;
    return [=, this] { return Exchange(comm, {{next, type}}, {{previous, type}}, options); };
  };
  expect_error(set_up(int32, {.op = Op::sum}), ErrorCode::unsupported, {"cannot receive with sum"});
  if (ranks == 1) return;
  expect_error(set_up(vector(3, 1, -2, int32), {}), ErrorCode::unsupported, {"negative strides"});
  expect_error(set_up(int32, {.memory = Memory::managed}), ErrorCode::unsupported, {"host memory"});
}

DTPACK_ON_HOST(DirectExchanges);

/// Two Comms on a new communicator, of which one has shared memory.
class SharingOverMpi : public OnRanks {
 protected:
  SharingOverMpi() { MPI_Comm_dup(MPI_COMM_WORLD, &communicator); }
  ~SharingOverMpi() override { MPI_Comm_free(&communicator); }

  [[nodiscard]] Comm with_sharing(bool is_on) const {
    return Comm(communicator, {.shared_memory = is_on});
  }

  MPI_Comm communicator = MPI_COMM_NULL;
};

TEST_P(SharingOverMpi, RanksThatDifferInTheOptionAllThrow) {
  DTPACK_SKIP_ON_ONE_RANK();
  // Before the ranks are connected, while the route is on, and once it is off again.
  for (const bool next_is_on : {true, false, true}) {
    for (const bool is_odd_one_on : {true, false}) {
      comm = with_sharing((rank == last) == is_odd_one_on);
      const Call sum = call(all_reduce);
      expect_error([&] { sum.run(); }, ErrorCode::mismatch, {"differ in the option shared_memory"});
      sum.expect_untouched();
    }
    comm = with_sharing(next_is_on);
    check(all_to_all);
  }
}

TEST_P(SharingOverMpi, WithoutTheAgreementTheyStillThrowUntilTheyAreAlike) {
  DTPACK_SKIP_ON_ONE_RANK();
  comm = Comm(communicator, {.agree = false, .shared_memory = rank != last});
  for (int i = 0; i < 3; ++i)
    expect_error([&] { check(all_reduce); }, ErrorCode::mismatch, {"shared_memory"});
  comm = Comm(communicator, {.agree = false});
  for (int i = 0; i < 3; ++i) check(all_reduce);
}

TEST_P(SharingOverMpi, CallsInFlightMayTakeTurnsWithIt) {
  std::vector<Call> calls;
  std::vector<Request> requests;
  for (int i = 0; i < 16; ++i) {
    comm = with_sharing(i % 4 > 0);
    const Collective collective = all_collectives.at(i % all_collectives.size());
    calls.push_back(call(collective, {.shape = shapes_for(collective).back(), .variant = i}));
  }
  for (const Call& each : calls) {
    requests.push_back(each.start());
    // Rank 0 knows the route of each call when it starts it, and the others do not.
    if (rank == 0) requests.back().wait();
  }
  for (auto request = requests.rbegin(); request != requests.rend(); ++request) request->wait();
  for (const Call& each : calls) each.expect_result();
}

TEST_P(SharingOverMpi, WhereOneRankCannotHaveItMpiIsUsedAndExplainSaysWhy) {
  DTPACK_SKIP_ON_ONE_RANK();
  comm = with_sharing(false);
  comm.barrier();
  comm = with_sharing(true);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit low{64 << 10, limit.rlim_max};
  if (rank == last) setrlimit(RLIMIT_FSIZE, &low);
  check(all_reduce);
  setrlimit(RLIMIT_FSIZE, &limit);
  sent_to().clear();
  check(all_to_all, {.shape = shapes_for(all_to_all).back()});
  EXPECT_EQ(sent_to().size(), ranks - 1);
  EXPECT_THAT(comm.explain(View(&limit, int32)).shared_memory,
              testing::HasSubstr("not used: rank " + std::to_string(last) + " could not reserve"));
}

TEST_P(SharingOverMpi, TheProgramsOwnMessagesMoveOnWhileItWaits) {
  DTPACK_SKIP_ON_ONE_RANK();
  comm = with_sharing(true);
  comm.barrier();
  // Its gaps keep the receiver from fetching the message without the sender.
  constexpr int count = 1 << 20;
  std::vector<int> numbers(std::size_t{2} * count, rank + 1);
  MPI_Datatype every_second = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, MPI_INT, &every_second);
  MPI_Type_commit(&every_second);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Isend(numbers.data(), 1, every_second, 1, 0, communicator, &request);
  if (rank == 1) MPI_Recv(numbers.data(), 1, every_second, 0, 0, communicator, MPI_STATUS_IGNORE);
  comm.barrier();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Type_free(&every_second);
  EXPECT_EQ(numbers[numbers.size() - 2], rank == 1 ? 1 : rank + 1);
}

DTPACK_IN_SETTINGS(Host, SharingOverMpi, testing::Values(host_settings().front()));

}  // namespace
}  // namespace dtpack::test
