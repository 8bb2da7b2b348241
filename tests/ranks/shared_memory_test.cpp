// Which way data takes. The other tests of ranks run on each of the routes too.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "comm/tuning.hpp"
#include "device/runtime.hpp"
#include "exchanges.hpp"
#include "halo.hpp"

namespace dtpack::test {
namespace {

using testing::HasSubstr;

class Sharing : public Exchanges {
 protected:
  [[nodiscard]] bool is_near(int peer) const { return GetParam().are_near(rank, peer); }
  [[nodiscard]] bool has_device_data() const {
    return GetParam().odd_ranks == Memory::device || GetParam().odd_ranks == Memory::managed;
  }

  /// The peers to which `work` sends something by the library.
  template <class Work>
  std::set<int> by_library(const Work& work) const {
    launcher->sent_to().clear();
    work();
    std::set<int> peers;
    for (const auto& [peer, count] : launcher->sent_to()) peers.insert(peer);
    return peers;
  }
  /// Those of `peers` that host data cannot reach through shared memory.
  [[nodiscard]] std::set<int> far_ones(std::set<int> peers) const {
    std::erase_if(peers,
                  [&](int peer) { return peer == rank || (is_near(peer) && !has_device_data()); });
    return peers;
  }
  [[nodiscard]] std::set<int> all_others() const {
    std::set<int> peers;
    for (int step = 1; step < ranks; ++step) peers.insert((rank + step) % ranks);
    return peers;
  }

  /// On two ranks, more than all the slots of their link hold. It is no multiple of any fragment.
  [[nodiscard]] Shape long_stream() const { return {7, ranks <= 2 ? 45'001 : 12'001}; }
};

TEST_RANKS(Sharing, OnlyFarPeersAndDeviceDataTakeTheLibrary) {
  DTPACK_SKIP_WITHOUT_COUNTS();
  comm.barrier({.stream = stream});
  EXPECT_EQ(by_library([&] { check(all_to_all, {.shape = {7, 900}}); }), far_ones(all_others()));

  const Tensor source = make(Basic::int32, {7, 900}, numbers({7, 900}, rank));
  const Tensor destination = make(Basic::int32, {7, 900});
  Exchange ring(comm, {all_of(source, next)}, {all_of(destination, previous)});
  const auto run = [&] {
    ring.start({source.data()}, {destination.data()}, {.stream = stream});
    ring.wait();
  };
  run();
  // An Exchange that is not told expects device data once its process has begun to use a GPU.
  const Bytes is_on_gpu{std::byte{device::has_context()}};
  const std::vector<Bytes> all = of_each_rank(is_on_gpu);
  const bool are_both_on_host = all[rank] == Bytes(1) && all[next] == Bytes(1);
  EXPECT_EQ(by_library(run),
            rank == next || (are_both_on_host && is_near(next)) ? std::set<int>() : std::set{next});
  destination.expect_holds(numbers({7, 900}, previous));
}

TEST_RANKS(Sharing, StreamsMayBeLongerThanAllTheSlots) {
  for (const Collective collective : all_collectives)
    check(collective,
          {.shape = long_stream(), .root = last, .variant = static_cast<int>(collective)});
  check(all_reduce, {.type = Basic::float16, .shape = long_stream(), .as_lists = true});
  for (const int variant : {0, 1}) check_ring(long_stream(), {}, variant);
}

TEST_RANKS(Sharing, EachPartOfALongAverageLandsInItsPlace) {
  const auto rising_from = [&](Basic type, int first) {
    std::vector<double> numbers(count_of(long_stream()));
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = first + static_cast<int>(i % 997);
    return reals(type, numbers);
  };
  for (const Basic type : {Basic::float16, Basic::float32}) {
    const Tensor data = make(type, long_stream(), rising_from(type, 2 * rank));
    comm.all_reduce(data.view(), Op::avg, {.stream = stream});
    data.expect_holds(rising_from(type, last));
  }
}

TEST_RANKS(Sharing, AnAllToAllInPlaceSendsEachFragmentBeforeItIsReplaced) {
  const std::int64_t count = count_of(long_stream());
  const auto shard = [&](int from, int to) { return numbers({count}, from * ranks + to); };
  std::vector<Bytes> before;
  std::vector<Bytes> after;
  for (int peer = 0; peer < ranks; ++peer) {
    before.push_back(shard(rank, peer));
    after.push_back(shard(peer, rank));
  }
  const Tensor data = make(Basic::int32, {count * ranks}, joined(before, {count}, 0));
  // The last rank finds its peers' first fragments waiting.
  if (rank == last) meet();
  Request request = comm.iall_to_all(data.view(), data.view(), {}, {}, {.stream = stream});
  if (rank != last) meet();
  request.wait();
  data.expect_holds(joined(after, {count}, 0));
}

TEST_RANKS(Sharing, AnExchangeThatItsReceiverHasNotStartedHoldsNothingElseUp) {
  const Shape shape = long_stream();
  const Tensor source = make(Basic::int32, shape, numbers(shape, rank));
  const Tensor destination = make(Basic::int32, shape);
  Exchange ring(comm, {all_of(source, next)}, {all_of(destination, previous)});
  const auto start = [&] { ring.start({source.data()}, {destination.data()}, {.stream = stream}); };
  // The first run has a vote, before which no data moves.
  for (int run = 0; run < 2; ++run) {
    if (rank % 2 == 0) start();
    check(all_reduce, {.shape = shape});
    if (rank % 2 == 1) start();
    ring.wait();
    destination.expect_holds(numbers(shape, previous));
  }
}

TEST_RANKS(Sharing, ARefusedStartEndsTheRunOfThoseThatReceiveFromIt) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Shape shape = long_stream();
  const Tensor source = make(Basic::int32, shape, numbers(shape, rank));
  const Tensor destination = make(Basic::int32, shape);
  const Tensor spare = make(Basic::int32, shape);
  Exchange ring(comm, {all_of(source, next)}, {all_of(destination, previous)});
  const auto run = [&](const Tensor& into) {
    ring.start({source.data()}, {into.data()}, {.stream = stream});
    ring.wait();
  };
  run(spare);
  if (rank == 0) {
    expect_error([&] { run(source); }, ErrorCode::overlap, {});
  } else if (rank == 1) {
    expect_error([&] { run(destination); }, ErrorCode::mismatch, {"rank 0 has refused"});
    destination.expect_untouched();
  } else {
    run(destination);
  }
  run(destination);
  destination.expect_holds(numbers(shape, previous));
}

TEST_RANKS(Sharing, AnOpTakesItsTermsInOneOrderWhoeverComesFirst) {
  // Every rank adds to the same floats on rank 0, where the order shows in the rounding.
  constexpr std::int64_t count = 50'000;
  std::vector<double> terms(count);
  for (std::int64_t i = 0; i < count; ++i) terms[i] = 1.0 / static_cast<double>(3 + rank * 7 + i);
  const Buffer source(reals(Basic::float32, terms), memory);
  const Type layout = contiguous(count, float32);
  std::vector<Region> receives;
  for (int peer = 0; peer < ranks && rank == 0; ++peer) receives.push_back({peer, layout});
  Exchange sum(comm, {{0, layout}}, receives, {.op = Op::sum});
  std::set<Bytes> results;
  for (int late = 0; late < ranks; ++late) {
    const Buffer total(Bytes(4 * count), memory);
    if (rank == late) meet();
    sum.start({source.data()}, {total.data()}, {.stream = stream});
    if (rank != late) meet();
    sum.wait();
    results.insert(total.read());
  }
  EXPECT_EQ(results.size(), 1);
  EXPECT_EQ(*results.begin() != Bytes(4 * count), rank == 0);
}

DTPACK_OVER_MPI(Sharing);

using SharingOnHost = Sharing;

TEST_RANKS(SharingOnHost, ItCountsAgainstAnExchangesCap) {
  DTPACK_SKIP_WITHOUT_COUNTS();
  DTPACK_SKIP_ON_ONE_RANK();
  const Halo halo(rank, ranks);
  // One rank's cap decides for both ends of its streams.
  const std::int64_t cap = rank == 0 ? 256 << 10 : 2 * detail::tuning::most_shared_bytes;
  Exchange exchange(comm, halo.sends, halo.receives,
                    {.memory = Memory::host, .max_scratch_bytes = cap});
  std::vector<double> field = halo.before(0);
  const auto run = [&] {
    exchange.start({field.data()});
    exchange.wait();
  };
  run();
  std::set<int> expected = far_ones({next, previous});
  for (const int peer : {next, previous}) {
    if (rank == 0 || peer == 0) expected.insert(peer);
  }
  EXPECT_EQ(by_library(run), expected);
  EXPECT_EQ(field, halo.filled(0));
}

TEST_RANKS(SharingOnHost, ASmallReductionMeetsAnyOtherSpellingOfIt) {
  comm.barrier();
  for (const std::int64_t count : {1, 52, 53, 1024}) {
    // Only a blocking call on one view runs without a plan.
    const Call sum = call(all_reduce, {.type = Basic::float32, .shape = {1, count}});
    rank % 2 == 0 ? sum.run() : static_cast<void>(sum.start().wait());
    sum.expect_result();
    check(reduce, {.shape = {2, count}, .as_lists = rank == 1, .root = last, .op = Op::max});
  }
  DTPACK_SKIP_ON_ONE_RANK();
  for (const std::int64_t other : {3, 1020, 1'000'000}) {
    const Call sum = call(all_reduce, {.shape = {1, rank == last ? other : 2}});
    expect_error([&] { sum.run(); }, ErrorCode::mismatch, {"all_reduce"});
    sum.expect_untouched();
  }
  check(all_reduce);
}

TEST_RANKS(SharingOnHost, RanksThatHaveFilledTheirLinksStillReduce) {
  DTPACK_SKIP_ON_ONE_RANK();
  constexpr int count = 20;
  const Type row = contiguous(128, int32);
  const std::vector<Region> to_next{{next, row}};
  const std::vector<Region> from_previous{{previous, row}};
  const std::vector<int> sent(128, rank);
  std::vector<std::vector<int>> received(std::size_t{2} * count, std::vector(128, -1));
  // Even ranks send in the even Exchanges, and odd ranks in the odd.
  std::vector<Exchange> exchanges;
  exchanges.reserve(received.size());
  for (int i = 0; i < 2 * count; ++i) {
    exchanges.emplace_back(comm, rank % 2 == i % 2 ? to_next : std::vector<Region>(),
                           previous % 2 == i % 2 ? from_previous : std::vector<Region>(),
                           ExchangeOptions{.memory = Memory::host});
  }
  const auto start = [&](int first) {
    for (int i = first; i < 2 * count; i += 2)
      exchanges[i].start({sent.data()}, {received[i].data()});
  };
  start(rank % 2);
  check(all_reduce, {.shape = {1, 128}});
  start(1 - rank % 2);
  for (Exchange& exchange : exchanges) exchange.wait();
  for (int i = previous % 2; i < 2 * count; i += 2)
    EXPECT_EQ(received[i], std::vector(128, previous));
}

TEST_RANKS(SharingOnHost, ExplainSaysWhomItReaches) {
  if (GetParam().carrier == Setting::Carrier::threads && !is_near(next)) GTEST_SKIP() << "no route";
  comm = launcher->new_comm({});
  const int number = 0;
  const auto text = [&] { return comm.explain(View(&number, int32)).shared_memory; };
  if (GetParam().sharing == Setting::Sharing::none) {
    EXPECT_THAT(text(), HasSubstr("the option shared_memory is off"));
    return;
  }
  DTPACK_SKIP_ON_ONE_RANK();
  EXPECT_THAT(text(), HasSubstr("the first collective"));
  comm.barrier();
  const std::size_t near = all_others().size() - far_ones(all_others()).size();
  EXPECT_THAT(text(), HasSubstr(near == 0 ? "no other rank has this machine"
                                          : "used for " + std::to_string(near) + " of the " +
                                                std::to_string(ranks - 1)));
  EXPECT_THAT(comm.explain(View(&number, int32)).to_string(), HasSubstr(text()));
}

TEST_RANKS(SharingOnHost, ABootstrapIsEnoughOnOneMachine) {
  if (GetParam().sharing == Setting::Sharing::two_machines && ranks > 1) {
    expect_error([&] { return Comm::shared_memory(*launcher); }, ErrorCode::unsupported,
                 {"all ranks must share memory"});
    return;
  }
  expect_error([&] { return Comm::shared_memory(*launcher, {.shared_memory = rank != last}); },
               ErrorCode::invalid_argument, {"shared_memory is off"});
  const Comm all = comm = Comm::shared_memory(*launcher);
  const auto work = [&] {
    for (const Collective collective : all_collectives) {
      for (const Shape& shape : shapes_for(collective))
        check(collective, {.shape = shape, .is_uneven = true, .root = comm.size() - 1});
    }
  };
  EXPECT_EQ(by_library(work), std::set<int>());
  check_ring({7, 900}, {});
  int number = -1;
  comm.sendrecv(View(&rank, int32), next, View(&number, int32), previous);
  EXPECT_EQ(number, previous);
  expect_error([&] { comm.recv(View(&number, int32), any_source); }, ErrorCode::unsupported,
               {"wildcards"});
  expect_error([&] { check_ring({3}, {.route = Route::datatype}); }, ErrorCode::unsupported,
               {"only shared memory"});
  if (ranks > 1) {
    expect_error([&] { check_ring({3}, {.max_scratch_bytes = 4096}); }, ErrorCode::invalid_argument,
                 {"max_scratch_bytes is 4096"});
  }
  comm = all.split(rank % 2, -rank);
  EXPECT_EQ(comm.rank(), (last - rank) / 2);
  work();
}

DTPACK_ON_HOST(SharingOnHost);

}  // namespace
}  // namespace dtpack::test
