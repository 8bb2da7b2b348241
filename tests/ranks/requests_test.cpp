// Collectives that do not block, and how they end: by a wait, a timeout, an abort or an exception.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "comm/comm_state.hpp"
#include "comm/tuning.hpp"
#include "fixture.hpp"

namespace dtpack::test {
namespace {

using namespace std::chrono_literals;

class Requests : public OnRanks {
 protected:
  /// Every non-blocking function, with a tiny tensor and with a large one.
  [[nodiscard]] std::vector<Call> every_form() const {
    std::vector<Call> calls;
    for (const Collective collective : all_collectives) {
      const std::vector<Shape> shapes = shapes_for(collective);
      for (const Shape& shape : {shapes.front(), shapes.back()}) {
        for (const bool as_lists : {false, true}) {
          const int variant = static_cast<int>(calls.size());
          calls.push_back(call(collective, {.shape = shape,
                                            .is_uneven = variant % 3 == 0,
                                            .as_lists = as_lists,
                                            .root = variant % ranks,
                                            .variant = variant}));
        }
      }
    }
    return calls;
  }

  [[nodiscard]] std::vector<Request> start_all(const std::vector<Call>& calls) const {
    std::vector<Request> requests;
    requests.reserve(calls.size() + 1);
    for (const Call& each : calls) requests.push_back(each.start());
    requests.push_back(comm.ibarrier({.stream = stream}));
    return requests;
  }

  [[nodiscard]] Call large(Collective collective) const {
    return call(collective, {.shape = shapes_for(collective).back(), .root = last});
  }
};

TEST_RANKS(Requests, RanksMayWaitForThemInDifferentOrders) {
  const std::vector<Call> calls = every_form();
  std::vector<Request> requests = start_all(calls);
  if (rank % 2 == 0) std::ranges::reverse(requests);
  std::rotate(requests.begin(), requests.begin() + rank, requests.end());
  for (Request& request : requests) EXPECT_EQ(request.wait(), Status());
  for (const Call& each : calls) each.expect_result();
}

TEST_RANKS(Requests, TestsOfOneMoveTheOthersOn) {
  const std::array calls{large(all_reduce), large(all_to_all)};
  std::array requests{calls[0].start(), calls[1].start()};
  for (const int i : {rank % 2, 1 - rank % 2}) {
    if (is_nccl()) comm.synchronize(stream);
    while (!requests.at(i).test()) std::this_thread::yield();
    calls.at(i).expect_result();
  }
}

TEST_RANKS(Requests, ABlockingCallMayComeBeforeTheWaitAndDroppingOneFinishesIt) {
  const Call sum = large(all_reduce);
  {
    Request request = sum.start();
    if (rank % 2 == 1) request.wait();
    check(broadcast, {.root = last});
  }
  sum.expect_result();
}

DTPACK_OVER_MPI(Requests);
DTPACK_OVER_NCCL(Requests);

/// Here the host drives the transfers, so a test can hold a rank back.
using RequestsOverMpi = Requests;

TEST_RANKS(RequestsOverMpi, NoneWaitsForAPeerWhenItStartsEvenTheFirst) {
  for (const Collective collective : all_collectives) {
    comm = launcher->new_comm({});
    const Call first = call(collective);
    const Call second = large(collective);
    std::vector<Request> requests;
    // The others cannot start before rank 0 has.
    if (rank != 0) meet();
    requests.push_back(first.start());
    requests.push_back(second.start());
    if (rank == 0) meet();
    for (Request& request : requests) request.wait();
    first.expect_result();
    second.expect_result();
  }
}

TEST_RANKS(RequestsOverMpi, ABarrierHoldsEveryRankUntilTheLastHasCome) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const bool agree : {true, false}) {
    comm = launcher->new_comm({.agree = agree});
    comm.barrier({.stream = stream});
    for (const int late : {0, ranks / 2, last}) {
      Request request;
      if (rank != late) {
        request = comm.ibarrier({.stream = stream});
        expect_error([&] { request.wait({.timeout = 5ms}); }, ErrorCode::timeout, {"barrier"});
      }
      meet();
      if (rank == late) comm.barrier({.stream = stream});
      request.wait();
    }
  }
}

TEST_RANKS(RequestsOverMpi, AWaitThatTimesOutLeavesItInFlight) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : all_collectives) {
    const Call each = large(collective);
    if (rank != 0) meet();
    Request request = each.start();
    if (rank == 0) {
      for (const auto timeout : {0ms, 1ms}) {
        expect_error([&] { request.wait({.timeout = timeout}); }, ErrorCode::timeout,
                     {name(collective)});
      }
      EXPECT_FALSE(request.test());
      each.expect_untouched();
      meet();
    }
    request.wait({.timeout = 1h});
    EXPECT_EQ(request.wait({.timeout = 0s}), Status());
    each.expect_result();
  }
}

TEST_RANKS(RequestsOverMpi, AMismatchInOneLeavesTheOthersInFlightAlone) {
  DTPACK_SKIP_ON_ONE_RANK();
  const std::array calls{large(all_gather), call(all_reduce, {.op = rank == 0 ? Op::min : Op::sum}),
                         large(reduce)};
  std::array requests{calls[0].start(), calls[1].start(), calls[2].start()};
  requests[rank % 2 == 0 ? 0 : 2].wait();
  expect_error([&] { requests[1].wait(); }, ErrorCode::mismatch, {"min", "sum"});
  requests[rank % 2 == 0 ? 2 : 0].wait();
  calls[0].expect_result();
  calls[1].expect_untouched();
  calls[2].expect_result();
}

TEST_RANKS(RequestsOverMpi, OneOutlivesItsCommAndMeetsAnotherCommsBlockingCall) {
  const Shape shape{50'000};
  const Tensor data = make(Basic::int32, shape, values_for(Op::sum, Basic::int32, shape[0], rank));
  Request request = comm.split(0).iall_reduce(data.view(), Op::sum, {.stream = stream});
  if (rank % 2 == 1) request.wait();
  check(all_reduce);
  request.wait();
  data.expect_holds(reduced_values(Op::sum, Basic::int32, shape[0], ranks));
}

TEST_RANKS(RequestsOverMpi, AnAbortEndsThisRanksCommAndItsRequestsButNoOther) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Comm other = std::exchange(comm, launcher->new_comm({}));
  check(all_reduce);
  const std::array calls{call(all_reduce), large(all_to_all), large(broadcast)};
  const auto start_and_abort = [&] {
    std::array requests{calls[0].start(), calls[1].start(), calls[2].start()};
    Comm(comm).abort();
    for (Request& request : requests) {
      expect_error([&] { request.wait(); }, ErrorCode::aborted, {"abort"});
    }
  };
  // Rank 1 never makes the calls, so none of them can complete.
  if (rank == 0) start_and_abort();
  meet();
  if (rank > 1) start_and_abort();
  comm.abort();
  expect_error([&] { calls[0].run(); }, ErrorCode::aborted, {"all_reduce"});
  expect_error([&] { return comm.split(0); }, ErrorCode::aborted, {"split"});
  meet();
  for (const Call& each : calls) each.expect_untouched();
  comm = other;
  check(all_reduce);
}

TEST_RANKS(RequestsOverMpi, AnotherThreadMayAbortABlockedCall) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const bool progress_thread : {false, true}) {
    for (const bool blocks : {true, false}) {
      comm = launcher->new_comm({.progress_thread = progress_thread});
      comm.barrier({.stream = stream});
      const Call sum = large(all_reduce);
      if (rank != last) {
        const std::jthread watchdog([&] {
          // The call most likely waits by then. It must throw in either case.
          std::this_thread::sleep_for(10ms);
          comm.abort();
        });
        expect_error([&] { blocks ? sum.run() : static_cast<void>(sum.start().wait()); },
                     ErrorCode::aborted, {"abort"});
      }
      meet();
      sum.expect_untouched();
    }
  }
}

TEST_RANKS(RequestsOverMpi, AnExceptionPassesOneInFlightWhichThenWritesNothing) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Comm other = comm;
  for (const Collective collective : {broadcast, all_reduce, all_to_all}) {
    comm = launcher->new_comm({});
    // The broadcast is the Comm's first call.
    if (collective != broadcast) comm.barrier({.stream = stream});
    const Call each = large(collective);
    if (rank == 0) {
      const auto fail = [&] {
        const Request request = each.start();
        throw std::range_error("the caller's own");
      };
      EXPECT_THROW(fail(), std::range_error);
      expect_error([&] { comm.barrier(); }, ErrorCode::aborted, {"an earlier collective"});
    }
    meet();
    if (rank != 0) {
      Request request = each.start();
      for (int poll = 0; poll < 100 && !request.test(); ++poll) std::this_thread::yield();
      comm.abort();
    }
    meet();
    if (rank == 0) each.expect_untouched();
  }
  comm = other;
  check(all_reduce);
}

TEST_RANKS(RequestsOverMpi, ManyMayInterleaveAndEachHoldsItsOwnBytesUntilItsWait) {
  for (const std::int64_t count : {detail::tuning::most_unsorted_operations, std::int64_t{100}}) {
    const Buffer matrix(bytes_of(std::vector(3 * count, 1)), memory);
    const auto column = [&](std::int64_t i) {
      return tensor(matrix.data() + 4 * i, int32, {3}, {count});
    };
    const ReduceOptions options{.stream = stream};
    std::vector<Request> requests(count);
    for (std::int64_t i = 0; i < count; ++i)
      requests[i * 7 % count] = comm.iall_reduce(column(i * 7 % count), Op::sum, options);
    for (std::int64_t i = 0; i < count; ++i) {
      const View element(matrix.data() + 4 * (i % 3 * count + i), int32);
      expect_error([&] { comm.all_reduce(element, Op::sum, options); }, ErrorCode::overlap,
                   {"an earlier all_reduce in flight writes"});
      expect_error([&] { comm.ibroadcast(column(i), 0, {.stream = stream}).wait(); },
                   ErrorCode::overlap, {"in flight"});
      requests[i].wait();
      comm.all_reduce(column(i), Op::sum, options);
    }
    EXPECT_EQ(matrix.read(), bytes_of(std::vector(3 * count, ranks * ranks)));
  }
}

TEST_RANKS(RequestsOverMpi, ADisownedOneHoldsItsViewsOnlyUntilItIsOver) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Buffer data(bytes_of(std::vector{1}), memory);
  const View view(data.data(), int32);
  const ReduceOptions options{.stream = stream};
  Request request = comm.iall_reduce(view, Op::sum, options);
  detail::CommAccess::disown(request);
  // Each refusal moves it on.
  for (bool is_refused = true; is_refused;) {
    try {
      comm.all_reduce(view, Op::sum, options);
      is_refused = false;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::overlap);
    }
  }
  EXPECT_EQ(data.read(), bytes_of(std::vector{ranks * ranks}));
}

DTPACK_OVER_MPI(RequestsOverMpi);

using RequestsOverNccl = Requests;

TEST_RANKS(RequestsOverNccl, TheStreamOrdersThoseOnOneArray) {
  const Buffer data(bytes_of(std::vector{1}), memory);
  const View view(data.data(), int32);
  std::array requests{comm.iall_reduce(view, Op::sum, {.stream = stream}),
                      comm.iall_reduce(view, Op::sum, {.stream = stream})};
  comm.synchronize(stream);
  EXPECT_EQ(data.read(), bytes_of(std::vector{ranks * ranks}));
}

DTPACK_OVER_NCCL(RequestsOverNccl);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RequestsOverNccl);

using HostRequests = Requests;

TEST_RANKS(HostRequests, IndicesMayChangeOnceItHasStarted) {
  constexpr Basic type = Basic::int32;
  for (const std::int64_t columns : {3, 50'000 / ranks}) {
    const Shape shape{ranks, columns};
    const auto row = [&](int from, int to) {
      return values_for(Op::sum, type, columns, to * ranks + from);
    };
    std::vector<Bytes> own;
    std::vector<Bytes> arriving;
    std::vector<Bytes> sums;
    for (int i = ranks; i-- > 0;) {
      own.push_back(row(rank, i));
      arriving.push_back(row(i, rank));
      sums.push_back(reduced_values(Op::sum, type, columns, ranks, i * ranks));
    }
    const Tensor source = make(type, shape, joined(own, shape, 0));
    const Tensor destination = make(type, shape, {}, 1);
    const Tensor summed = make(type, shape, joined(own, shape, 0), 2);
    std::vector<int> backwards(ranks);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    // Rank 0's data cannot move before its indices have changed.
    if (rank != 0) meet();
    std::array requests{
        comm.iall_to_all(indexed(source.view(), backwards), indexed(destination.view(), backwards)),
        comm.iall_reduce(indexed(summed.view(), backwards), Op::sum)};
    std::ranges::fill(backwards, 1 << 30);
    if (rank == 0) meet();
    for (Request& request : requests) request.wait();
    destination.expect_holds(joined(arriving, shape, 0));
    summed.expect_holds(joined(sums, shape, 0));
  }
}

TEST_RANKS(HostRequests, AProgressThreadCompletesThemWithNoCallByTheirOwner) {
  comm = launcher->new_comm({.progress_thread = true});
  for (const bool is_part : {false, true}) {
    if (is_part) comm = comm.split(0);
    const std::vector<Call> calls = is_part ? std::vector<Call>() : every_form();
    const Call sum = large(all_reduce);
    std::vector<Request> requests = start_all(calls);
    requests.push_back(sum.start());
    // The others finish only if rank 0's thread does its share.
    if (rank == 0) meet();
    for (Request& request : requests) request.wait();
    if (rank != 0) meet();
    for (const Call& each : calls) each.expect_result();
    sum.expect_result();
  }
}

TEST_RANKS(HostRequests, AProgressThreadKeepsErrorsForTheOwnerAndSharesWorkWithIt) {
  DTPACK_SKIP_ON_ONE_RANK();
  comm = launcher->new_comm({.progress_thread = true});
  const Call wrong = call(broadcast, {.root = rank == 0 ? 0 : 1});
  Request request = wrong.start();
  if (rank == 0) meet();
  expect_error([&] { request.wait(); }, ErrorCode::mismatch, {"root 0", "root 1"});
  if (rank != 0) meet();
  wrong.expect_untouched();
  for (int variant = 0; variant < 20; ++variant) {
    const Call sum = call(all_reduce, {.variant = variant});
    request = sum.start();
    check(all_gather, {.variant = variant});
    while (!request.test()) std::this_thread::yield();
    sum.expect_result();
  }
}

TEST_RANKS(HostRequests, AnotherThreadMayWaitForOne) {
  const Call sum = large(all_reduce);
  Request request = sum.start();
  {
    const std::jthread waiter([&] { request.wait(); });
    check(all_to_all);
  }
  sum.expect_result();
}

DTPACK_ON_HOST(HostRequests);

}  // namespace
}  // namespace dtpack::test
