#include "dtpack/exchange.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "comm/tuning.hpp"
#include "exchanges.hpp"
#include "halo.hpp"
#include "model/arithmetic.hpp"

namespace dtpack::test {
namespace {

TEST_RANKS(Exchanges, AHaloOfSeveralFieldsForwardAndInReverse) {
  const Halo halo(rank, ranks);
  for (const auto& [fields, cap] :
       {std::pair{1, 1 << 20}, {3, 1 << 20}, {3, 8192}, {2, 800 + 500 * rank}}) {
    Exchange forward(comm, halo.sends, halo.receives,
                     {.fields = fields,
                      .memory = fields == 3 ? memory : Memory::detect,
                      .max_scratch_bytes = cap,
                      .checked = fields == 1});
    Exchange backward = forward.reversed(Op::sum);
    for (int run = 0; run < 2; ++run) {
      std::deque<Buffer> buffers;
      std::vector<void*> pointers(fields);
      for (int field = 0; field < fields; ++field) {
        pointers[field] = buffers.emplace_back(bytes_of(halo.before(field + run)), memory).data();
      }
      forward.start(pointers, {.stream = stream});
      forward.wait();
      for (int field = 0; field < fields; ++field) {
        EXPECT_TRUE(same_bytes(buffers[field].read(), bytes_of(halo.filled(field + run))));
      }
      backward.start(pointers, {.stream = stream});
      while (!backward.test()) std::this_thread::yield();
      for (int field = 0; field < fields; ++field) {
        EXPECT_TRUE(same_bytes(buffers[field].read(), bytes_of(halo.summed(field + run))));
      }
    }
  }
}

TEST_RANKS(Exchanges, EachKindOfStridesOnEachRoute) {
  for (int variant = 0; variant < 4; ++variant) {
    check_ring({9, 700}, {.memory = memory}, variant);
    check_ring({9, 700}, {.max_scratch_bytes = 4096, .route = Route::packed}, variant);
  }
}

TEST_RANKS(Exchanges, ScratchStaysUnderTheCapWhateverThePayload) {
  constexpr std::int64_t cap = 50'000;
  const ScratchMeter meter;
  check_ring({300, 500}, {.memory = memory, .max_scratch_bytes = cap, .route = Route::packed});
  // NCCL's set-up has two pages of its own.
  EXPECT_LE(meter.peak(), cap * GetParam().threads + (is_nccl() ? 4 * 4096 : 0));
  EXPECT_EQ(meter.peak() > cap / 2, ranks > 1);
  if (memory == Memory::device && !is_nccl()) {
    const bool is_aware = GetParam().carrier == Setting::Carrier::cuda_aware_mpi;
    EXPECT_EQ(meter.peak(is_aware ? Memory::device : Memory::pinned), meter.peak());
  }
}

TEST_RANKS(Exchanges, TheTwoSidesMayCutAStreamDifferently) {
  const Type record = structure({1, 2}, {0, 8}, {int8, float64});
  const Bytes values = random_bytes(48, rank);
  const Bytes arriving = random_bytes(48, previous);
  const Buffer source(values, memory);
  const Buffer destination(Bytes(34), memory);
  Exchange exchange(
      comm, {{next, contiguous(2, record)}, {no_peer, int8}, {previous, contiguous(0, int8)}},
      {{previous, int8, 33},
       {previous, contiguous(2, float64), 0},
       {previous, int8, 32},
       {previous, contiguous(2, float64), 16}});
  exchange.start({source.data()}, {destination.data()}, {.stream = stream});
  exchange.wait();
  Bytes expected(arriving.begin() + 8, arriving.begin() + 24);
  expected.insert(expected.end(), arriving.begin() + 32, arriving.end());
  expected.insert(expected.end(), {arriving[24], arriving[0]});
  EXPECT_EQ(destination.read(), expected);
}

TEST_RANKS(Exchanges, AnOpIsAppliedInAFixedOrder) {
  // Each rank sends rank 0 a number, and float32 sums of them depend on the order.
  const auto number_of = [](int sender) { return sender % 2 == 0 ? 1e8 * (1 - sender) : 3.0; };
  std::vector<Region> receives;
  Bytes expected = reals(Basic::float32, std::vector(200, 5.0));
  const Tensor sum = make(Basic::float32, {200}, expected);
  for (int sender = 0; sender < ranks; ++sender) {
    if (rank == 0) receives.insert(receives.begin(), all_of(sum, sender));
    expected = combined(Op::sum, Basic::float32, expected,
                        reals(Basic::float32, std::vector(200, number_of(sender))));
  }
  const Tensor own =
      make(Basic::float32, {200}, reals(Basic::float32, std::vector(200, number_of(rank))), 1);
  Exchange exchange(comm, {all_of(own, 0)}, receives,
                    {.op = Op::sum, .max_scratch_bytes = 500 * ranks});
  exchange.start({own.data()}, {sum.data()}, {.stream = stream});
  exchange.wait();
  rank == 0 ? sum.expect_holds(expected) : sum.expect_untouched();
}

TEST_RANKS(Exchanges, ChunksHoldWholePairs) {
  constexpr Basic type = Basic::short_int;
  const Tensor source = make(type, {500}, values_for(Op::minloc, type, 500, rank));
  const Tensor target = make(type, {500}, values_for(Op::minloc, type, 500, 99), 1);
  Exchange exchange(comm, {all_of(source, next)}, {all_of(target, previous)},
                    {.op = Op::minloc, .max_scratch_bytes = 1000});
  exchange.start({source.data()}, {target.data()}, {.stream = stream});
  exchange.wait();
  target.expect_holds(combined(Op::minloc, type, values_for(Op::minloc, type, 500, 99),
                               values_for(Op::minloc, type, 500, previous)));
}

TEST_RANKS(Exchanges, TwoLargeOnesMayBeWaitedForInEitherOrderOrDropped) {
  const Tensor source = make(Basic::int32, {4000}, random_bytes(16'000, rank));
  const Tensor from_previous = make(Basic::int32, {4000});
  const Tensor from_next = make(Basic::int32, {4000});
  {
    const ExchangeOptions small{.max_scratch_bytes = 4096, .route = Route::packed};
    Exchange forward(comm, {all_of(source, next)}, {all_of(from_previous, previous)}, small);
    Exchange backward(comm, {all_of(source, previous)}, {all_of(from_next, next)}, small);
    forward.start({source.data()}, {from_previous.data()}, {.stream = stream});
    backward.start({source.data()}, {from_next.data()}, {.stream = stream});
    (rank % 2 == 0 ? forward : backward).wait();
  }
  from_previous.expect_holds(random_bytes(16'000, previous));
  from_next.expect_holds(random_bytes(16'000, next));
}

TEST_RANKS(Exchanges, AMismatchOrOneRanksMistakeIsAnErrorOnEveryRank) {
  const bool errs = rank == last;
  const Type three = contiguous(3, int32);
  const auto set_up = [&](const Region& send, const Region& receive,
                          const ExchangeOptions& options = {}) {
    return [=, this] { return Exchange(comm, {send}, {receive}, options); };
  };
  constexpr ErrorCode mismatch = ErrorCode::mismatch;
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error(set_up({next, errs ? contiguous(4, int32) : three}, {previous, three}), mismatch,
               {"int32 x 4 (16 bytes)", "expects int32 x 3 (12 bytes)"});
  expect_error(set_up({next, three}, {previous, errs ? contiguous(3, float32) : three}), mismatch,
               {"int32 x 3", "float32 x 3"});
  expect_error(set_up({errs ? no_peer : next, three}, {previous, three}), mismatch, {"nothing"});
  expect_error(set_up({next, three}, {errs ? no_peer : previous, three}), mismatch,
               {"expects nothing"});
  expect_error(set_up({errs ? ranks : next, three}, {previous, three}), invalid,
               {"sends[0] has peer"});
  expect_error(set_up({next, three}, {previous, errs ? vector(3, 1, 0, int32) : three}),
               ErrorCode::overlap, {"overlaps itself"});
  expect_error(set_up({next, three}, {previous, three}, {.fields = errs ? 0 : 1}), invalid,
               {"fields is 0"});
  expect_error(set_up({next, three}, {previous, three}, {.op = errs ? Op::minloc : Op::sum}),
               invalid, {"minloc"});
  expect_error(
      [&] {
        return Exchange(comm, {{next, three}, {next, three}},
                        {{previous, three}, {previous, three, 8}});
      },
      ErrorCode::overlap, {"two destinations"});
  const Type row = contiguous(3000, int32);
  expect_error(
      [&] {
        return Exchange(
            comm, {{next, row}, {next, row}},
            {{previous, vector(3000, 1, 2, int32)}, {previous, vector(3000, 1, 3, int32), 12}});
      },
      ErrorCode::overlap, {"two destinations"});
  if (ranks > 1) {
    expect_error(set_up({next, three}, {previous, three}, {.fields = errs ? 2 : 1}), mismatch,
                 {"fields"});
    expect_error(set_up({next, three}, {previous, three}, {.max_scratch_bytes = errs ? 100 : 4096}),
                 invalid, {"max_scratch_bytes is 100"});
  }
  check_ring({5}, {});
}

TEST_RANKS(Exchanges, ARankWithoutRegionsTakesPartAgainAndAgain) {
  const Buffer field(bytes_of(std::vector{7, 0}), memory);
  const int peer = rank == 0 && ranks > 1 ? 0 : no_peer;
  Exchange exchange(comm, {{peer, int32}}, {{peer, int32, 4}}, {.op = Op::sum, .memory = memory});
  for (int run = 0; run < 3; ++run) {
    exchange.start({field.data()}, {.stream = stream});
    exchange.wait();
  }
  EXPECT_EQ(field.read(), bytes_of(std::vector{7, peer == 0 ? 21 : 0}));
}

TEST_RANKS(Exchanges, ARefusedStartLeavesItUsable) {
  const Buffer a(bytes_of(std::vector{rank, -1}), memory);
  const Buffer b(bytes_of(std::vector{rank + 10, -1}), memory);
  Exchange exchange(comm, {{next, int32}}, {{previous, int32, 4}}, {.fields = 2});
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error([&] { exchange.start({a.data()}); }, invalid, {"2 fields", "given 1"});
  expect_error([&] { exchange.start({a.data(), nullptr}); }, invalid, {"null"});
  expect_error([&] { exchange.start({a.data(), a.data()}); }, ErrorCode::overlap,
               {"two destinations"});
  expect_error([&] { exchange.start({a.data() + 4, b.data()}, {a.data(), b.data()}); },
               ErrorCode::overlap, {"sent and received"});
  EXPECT_TRUE(exchange.test());
  exchange.start({a.data(), b.data()}, {.stream = stream});
  expect_error([&] { exchange.start({a.data(), b.data()}); }, invalid,
               {"before it was waited for"});
  Exchange moved = std::move(exchange);
  moved.wait();
  EXPECT_EQ(a.read(), bytes_of(std::vector{rank, previous}));
  EXPECT_EQ(b.read(), bytes_of(std::vector{rank + 10, previous + 10}));
}

TEST_RANKS(Exchanges, ACollectiveMayComeBetweenStartAndWait) {
  constexpr std::int64_t count = (512 << 10) / 4;
  constexpr Basic type = Basic::int32;
  const Tensor source = make(type, {count}, values_for(Op::sum, type, count, rank));
  const Tensor sum = make(type, {count}, values_for(Op::sum, type, count, 99), 1);
  Exchange exchange(comm, {all_of(source, next)}, {all_of(sum, previous)}, {.op = Op::sum});
  Bytes expected = sum.values();
  for (int run = 0; run < 2; ++run) {
    exchange.start({source.data()}, {sum.data()}, {.stream = stream});
    if (rank % 2 == run) exchange.wait();
    check(all_reduce);
    exchange.wait();
    expected = combined(Op::sum, type, expected, values_for(Op::sum, type, count, previous));
  }
  sum.expect_holds(expected);
}

DTPACK_OVER_MPI(Exchanges);
DTPACK_OVER_NCCL(Exchanges);

using ExchangesOverMpi = Exchanges;

TEST_RANKS(ExchangesOverMpi, EachOtherPeerWithDataGetsOneMessage) {
  DTPACK_SKIP_WITHOUT_COUNTS();
  comm = launcher->new_comm({.shared_memory = false});
  const Halo halo(rank, ranks);
  const Buffer a(bytes_of(halo.before(0)), memory);
  const Buffer b(bytes_of(halo.before(1)), memory);
  Exchange exchange(comm, halo.sends, halo.receives, {.fields = 2});
  // The first run also has the ranks' vote.
  exchange.start({a.data(), b.data()}, {.stream = stream});
  exchange.wait();
  launcher->sent_to().clear();
  exchange.start({a.data(), b.data()}, {.stream = stream});
  exchange.wait();
  std::map<int, int> expected{{next, 1}, {previous, 1}};
  expected.erase(rank);
  EXPECT_EQ(launcher->sent_to(), expected);
}

TEST_RANKS(ExchangesOverMpi, SeparatePairsNeedNotRunAtTheSameTime) {
  const int partner = (rank ^ 1) < ranks ? rank ^ 1 : rank;
  const Buffer field(bytes_of(std::vector{rank, -1}), memory);
  Exchange exchange(comm, {{partner, int32}}, {{partner, int32, 4}});
  for (int turn = 0; turn < 2; ++turn) {
    if (rank / 2 % 2 == turn) {
      exchange.start({field.data()}, {.stream = stream});
      exchange.wait();
    }
    comm.barrier();
  }
  EXPECT_EQ(field.read(), bytes_of(std::vector{rank, partner}));
}

TEST_RANKS(ExchangesOverMpi, TwoMayBeStartedInEitherOrder) {
  const std::array fields{Buffer(bytes_of(std::vector{1, 0}), memory),
                          Buffer(bytes_of(std::vector{2, 0}), memory)};
  std::array exchanges{Exchange(comm, {{next, int32}}, {{previous, int32, 4}}),
                       Exchange(comm, {{next, int32}}, {{previous, int32, 4}})};
  for (const int i : {rank % 2, 1 - rank % 2})
    exchanges.at(i).start({fields.at(i).data()}, {.stream = stream});
  for (Exchange& exchange : exchanges) exchange.wait();
  EXPECT_EQ(fields[0].read(), bytes_of(std::vector{1, 1}));
  EXPECT_EQ(fields[1].read(), bytes_of(std::vector{2, 2}));
}

TEST_RANKS(ExchangesOverMpi, OneRanksRefusedFirstStartIsEveryRanksErrorAndWritesNothing) {
  for (const std::int64_t count : {3, 50'000}) {
    Ring ring(*this, count);
    if (rank == last) {
      expect_error([&] { ring.start_with_overlap(); }, ErrorCode::overlap, {"sent and received"});
    } else {
      ring.start();
      const std::string finder = "found by rank " + std::to_string(last);
      expect_error([&] { ring.exchange.wait(); }, ErrorCode::overlap,
                   {"sent and received", finder.c_str()});
    }
    ring.destination.expect_untouched();
    ring.run();
    check(all_reduce);
  }
}

TEST_RANKS(ExchangesOverMpi, OneRanksRefusedLaterStartIsAnErrorWhereItsDataIsMissed) {
  for (const std::int64_t count : {3, 50'000}) {
    Ring ring(*this, count);
    ring.run();
    const Tensor fresh = make(Basic::int32, {count});
    if (rank == last) {
      expect_error([&] { ring.start_with_overlap(); }, ErrorCode::overlap, {"sent and received"});
    } else if (previous == last) {
      ring.exchange.start({ring.source.data()}, {fresh.data()}, {.stream = stream});
      const std::string refuser = "rank " + std::to_string(last);
      expect_error([&] { ring.exchange.wait(); }, ErrorCode::mismatch,
                   {refuser.c_str(), "refused"});
      fresh.expect_untouched();
    } else {
      ring.run();
    }
    ring.source.expect_untouched();
    ring.exchange.start({ring.source.data()}, {fresh.data()}, {.stream = stream});
    ring.exchange.wait();
    fresh.expect_holds(ring.arriving);
  }
}

TEST_RANKS(ExchangesOverMpi, AfterARefusedStartOnlyThatRanksDataIsMissing) {
  if (ranks < 3) GTEST_SKIP() << "it needs two neighbours";
  for (const std::int64_t count : {3, 50'000}) {
    const Buffer source(random_bytes(8 * count, rank), memory);
    const Buffer earlier(Bytes(16 * count), memory);
    const Buffer later(Bytes(16 * count), memory);
    const Type spaced = vector(count, 1, 2, int32);
    Exchange exchange(comm, {{next, spaced}, {previous, spaced}},
                      {{previous, spaced}, {next, spaced, 8 * count}},
                      {.max_scratch_bytes = 64 << 10});
    exchange.start({source.data()}, {earlier.data()}, {.stream = stream});
    exchange.wait();
    Bytes expected = earlier.read();
    if (rank == last) {
      expect_error([&] { exchange.start({later.data()}, {.stream = stream}); }, ErrorCode::overlap,
                   {"sent and received"});
      expected.assign(16 * count, {});
    } else {
      exchange.start({source.data()}, {later.data()}, {.stream = stream});
      if (previous == last || next == last) {
        expect_error([&] { exchange.wait(); }, ErrorCode::mismatch, {"refused"});
        std::fill_n(expected.begin() + (previous == last ? 0 : 8 * count), 8 * count, std::byte{});
      }
      exchange.wait();
    }
    EXPECT_TRUE(same_bytes(later.read(), expected));
  }
}

TEST_RANKS(ExchangesOverMpi, ManyFieldsMayInterleaveButNotOverlap) {
  constexpr std::int64_t most = detail::tuning::most_fields_in_pairs;
  // The fields are the columns of a matrix, whose rows 0 and 2 are sent, and 1 and 3 received.
  for (const std::int64_t count : {most / 2, most / 2 + 1, 10 * most}) {
    std::vector<int> values(4 * count);
    std::iota(values.begin(), values.end(), 10'000 * rank);
    const Buffer matrix(bytes_of(values), memory);
    const Type two_rows = vector(2, 1, 2 * count, int32);
    Exchange exchange(comm, {{next, two_rows}}, {{previous, two_rows, 4 * count}},
                      {.fields = static_cast<int>(count)});
    std::vector<void*> fields(count);
    for (std::int64_t i = 0; i < count; ++i) fields[i] = matrix.data() + 4 * i;
    std::vector<void*> wrong = fields;
    wrong.back() = fields.front();
    expect_error([&] { exchange.start(wrong); }, ErrorCode::overlap, {"two destinations"});
    std::vector<const void*> sources(fields.begin(), fields.end());
    sources.back() = matrix.data() + 4 * count;
    expect_error([&] { exchange.start(sources, fields); }, ErrorCode::overlap,
                 {"sent and received"});
    exchange.start(fields, {.stream = stream});
    exchange.wait();
    for (const std::int64_t row : {0, 2}) {
      std::iota(values.begin() + (row + 1) * count, values.begin() + (row + 2) * count,
                10'000 * previous + row * count);
    }
    EXPECT_TRUE(same_bytes(matrix.read(), bytes_of(values)));
  }
}

TEST_RANKS(ExchangesOverMpi, ARunHoldsItsRegionsUntilItIsWaitedFor) {
  Ring ring(*this, 100);
  for (int run = 0; run < 2; ++run) {
    ring.start();
    expect_error([&] { comm.all_reduce(ring.source.view(), Op::sum, {.stream = stream}); },
                 ErrorCode::overlap, {"writes bytes that an earlier Exchange in flight reads"});
    ring.exchange.wait();
    ring.destination.expect_holds(ring.arriving);
  }
  comm.broadcast(ring.destination.view(), 0, {.stream = stream});
  ring.destination.expect_holds(random_bytes(400, last));
}

TEST_RANKS(ExchangesOverMpi, AWaitThatTimesOutLeavesTheRunInFlight) {
  DTPACK_SKIP_ON_ONE_RANK();
  Ring ring(*this, 50'000);
  for (int run = 0; run < 2; ++run) {
    if (rank == 0) {
      ring.start();
      expect_error([&] { ring.exchange.wait({.timeout = std::chrono::milliseconds(2)}); },
                   ErrorCode::timeout, {"Exchange"});
      EXPECT_FALSE(ring.exchange.test());
    }
    meet();
    if (rank != 0) ring.start();
    ring.exchange.wait({.timeout = std::chrono::hours(1)});
    ring.destination.expect_holds(ring.arriving);
  }
}

TEST_RANKS(ExchangesOverMpi, AnExceptionPassesARunInFlightWhichThenWritesNothing) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const bool has_run : {false, true}) {
    comm = launcher->new_comm({});
    Ring ring(*this, 50'000);
    if (has_run) ring.run();
    const Tensor fresh = make(Basic::int32, {50'000});
    if (rank == 0) {
      const auto fail = [&] {
        Exchange unwound = std::move(ring.exchange);
        unwound.start({ring.source.data()}, {fresh.data()}, {.stream = stream});
        throw std::range_error("the caller's own");
      };
      EXPECT_THROW(fail(), std::range_error);
    }
    meet();
    if (rank != 0) {
      ring.start();
      for (int poll = 0; poll < 100 && !ring.exchange.test(); ++poll) std::this_thread::yield();
      comm.abort();
    }
    meet();
    fresh.expect_untouched();
  }
}

DTPACK_OVER_MPI(ExchangesOverMpi);

using HostExchanges = Exchanges;

// MPICH has 2,048 communicators.
TEST_RANKS(HostExchanges, ThousandsMayLiveAndRunAtOnce) {
  if (ranks > 3) GTEST_SKIP() << "more ranks would only take longer";
  constexpr int count = 2100;
  std::vector<Exchange> exchanges;
  std::vector<std::array<int, 2>> fields;
  for (int i = 0; i < count; ++i) {
    exchanges.push_back(Exchange(comm, {{next, int32}}, {{previous, int32, 4}}));
    fields.push_back({i * ranks + rank, -1});
  }
  for (int i = 0; i < count; ++i) exchanges[i].start({fields[i].data()});
  for (Exchange& exchange : exchanges) exchange.wait();
  for (int i = 0; i < count; ++i) EXPECT_EQ(fields[i][1], i * ranks + previous);
}

TEST_RANKS(HostExchanges, AProgressThreadCompletesARunWithNoCallByItsOwner) {
  comm = launcher->new_comm({.progress_thread = true});
  Ring ring(*this, 200'000);
  for (int run = 0; run < 2; ++run) {
    ring.start();
    if (rank != 0) ring.exchange.wait();
    meet();
    ring.exchange.wait();
    ring.destination.expect_holds(ring.arriving);
  }
}

DTPACK_ON_HOST(HostExchanges);

}  // namespace
}  // namespace dtpack::test
