// What only ranks on threads can show: what the schedules send.
#include <bit>
#include <iostream>

#include "comm/comm_state.hpp"
#include "comm/schedule/schedule.hpp"
#include "dtpack/exchange.hpp"
#include "fixture.hpp"
#include "thread_launcher.hpp"

namespace dtpack::test {
namespace {

using detail::CommAccess;

class OnThreads : public OnRanks {
 protected:
  ThreadLauncher& threads = dynamic_cast<ThreadLauncher&>(*launcher);
};

using Counts = OnThreads;

TEST_RANKS(Counts, AreWhatTheScheduleThenSends) {
  DTPACK_SKIP_WITHOUT_COUNTS();
  DTPACK_SKIP_ON_ONE_RANK();
  if (GetParam().sharing != Setting::Sharing::none) GTEST_SKIP() << "it counts the channel's bytes";
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      comm = launcher->new_comm({});
      const Call each = call(collective, {.shape = shape, .root = last});
      // The channel stays shut until the other ranks have begun.
      if (rank != 0) meet();
      *threads.sent = {};
      Request request = each.start();
      const detail::Traffic traffic = rank == 0 ? detail::traffic_of(request) : detail::Traffic();
      if (rank == 0) meet();
      request.wait();
      if (rank != 0) continue;
      EXPECT_EQ(traffic.bytes, threads.sent->bytes) << name(collective) << ' ' << shape[1];
      EXPECT_GE(traffic.messages, std::ssize(threads.sent_to())) << name(collective);
    }
  }
}

DTPACK_ON_HOST(Counts);

using TrafficOfSetUp = OnThreads;

TEST_RANKS(TrafficOfSetUp, GrowsWithTheNeighboursAndTheLogarithmOfTheRanks) {
  const int log = std::bit_width(static_cast<unsigned>(ranks - 1));
  for (const int neighbours : {1, 6}) {
    std::vector<Region> sends;
    std::vector<Region> receives;
    for (int step = 1; step <= neighbours; ++step) {
      sends.push_back({(rank + step) % ranks, int32});
      receives.push_back({(rank + ranks - step) % ranks, int32, 4 * step});
    }
    *threads.sent = {};
    const Exchange exchange(comm, sends, receives);
    int messages = 0;
    for (const auto& [peer, count] : threads.sent_to()) messages += count;
    EXPECT_LE(messages, 2 * neighbours + 3 * log);
    EXPECT_LE(threads.sent->bytes, 256 * neighbours + 192 * log);
    if (rank != last) continue;
    std::cout << ranks << " ranks, " << neighbours << " sent to: " << messages << " messages, "
              << threads.sent->bytes << " bytes\n";
  }
}

Setting on_threads(int ranks) {
  return {"of_" + std::to_string(ranks), Memory::host, Memory::host,
          Setting::Carrier::threads,     ranks,        Setting::Sharing::none};
}

DTPACK_IN_SETTINGS(Traffic, TrafficOfSetUp, testing::Values(on_threads(17), on_threads(128)));

/// Ranks that are alone in a large communicator, whose channels therefore never open.
class TrafficOfThousands : public testing::TestWithParam<int> {
 protected:
  static constexpr std::int64_t log = 12;
  static constexpr std::int64_t large_bytes = 16 << 20;
  /// What the ranks' votes may add.
  static constexpr std::int64_t vote_bytes = 64 * (log + 2);

  /// Expects no rank to exceed `limit`, of those at the ends and the joints of the trees.
  template <class Start>
  void expect_within(const char* what, const detail::Traffic& limit, const Start& start) const {
    detail::Traffic most;
    for (const int rank : {0, 1, 2, 2046, 2047, 2048, ranks - 2, ranks - 1}) {
      const Comm comm =
          CommAccess::make(thread_backend(make_mailboxes(ranks), rank, std::make_shared<Sent>()));
      Request request = start(comm);
      const detail::Traffic traffic = detail::traffic_of(request);
      CommAccess::abandon(request);
      EXPECT_GT(traffic.messages, 0) << what << " on rank " << rank;
      most = {std::max(most.rounds, traffic.rounds), std::max(most.messages, traffic.messages),
              std::max(most.bytes, traffic.bytes)};
    }
    SCOPED_TRACE(what);
    std::cout << what << ": " << most.rounds << " rounds, " << most.messages << " messages, "
              << most.bytes << " bytes\n";
    EXPECT_LE(most.rounds, limit.rounds);
    EXPECT_LE(most.messages, limit.messages);
    EXPECT_LE(most.bytes, limit.bytes + vote_bytes);
  }

  /// For so many passes over a tree, of which the vote is one.
  static detail::Traffic passes(std::int64_t count, std::int64_t bytes) {
    return {count * (log + 1), count * (log + 1), bytes};
  }

  [[nodiscard]] View whole(const Type& type, std::int64_t bytes) const {
    return {memory_.get(), type, bytes / type.size(), {.memory = Memory::host}};
  }
  [[nodiscard]] View other(const Type& type, std::int64_t bytes) const {
    return {memory_.get() + large_bytes, type, bytes / type.size(), {.memory = Memory::host}};
  }

  const int ranks = GetParam();

 private:
  // NOLINTNEXTLINE(*-avoid-c-arrays): it is never touched, and so takes no pages
  std::unique_ptr<std::byte[]> memory_ =
      std::make_unique_for_overwrite<std::byte[]>(2 * large_bytes);
};

TEST_P(TrafficOfThousands, Reductions) {
  expect_within("barrier", passes(1, 0), [](const Comm& comm) { return comm.ibarrier(); });
  const auto sum_of = [&](const Type& type, Op op, std::int64_t bytes) {
    return [=, this](const Comm& comm) { return comm.iall_reduce(whole(type, bytes), op); };
  };
  expect_within("all_reduce, 8 B", passes(1, 8 * (log + 1)), sum_of(float64, Op::sum, 8));
  expect_within("all_reduce, 16 MiB of float32", passes(3, 3 * large_bytes),
                sum_of(float32, Op::sum, large_bytes));
  expect_within("all_reduce(max), 16 MiB of float32", passes(3, 3 * large_bytes),
                sum_of(float32, Op::max, large_bytes));
  expect_within("all_reduce, 16 MiB of bfloat16", passes(3, 4 * large_bytes),
                sum_of(bfloat16, Op::sum, large_bytes));
  expect_within("reduce, 16 MiB", passes(3, 2 * large_bytes), [&](const Comm& comm) {
    return comm.ireduce(whole(float32, large_bytes), 1, Op::sum);
  });
  expect_within("reduce_scatter, 4 KiB each", passes(2, 2 * large_bytes), [&](const Comm& comm) {
    return comm.ireduce_scatter(whole(float32, 4096 * ranks), other(float32, 4096), Op::sum);
  });
}

TEST_P(TrafficOfThousands, Movements) {
  expect_within("broadcast, 8 B", passes(2, 8 * log),
                [&](const Comm& comm) { return comm.ibroadcast(whole(byte, 8), 1); });
  expect_within("broadcast, 16 MiB", passes(3, 3 * large_bytes),
                [&](const Comm& comm) { return comm.ibroadcast(whole(byte, large_bytes), 1); });
  for (const std::int64_t each : {8, 4096}) {
    const std::string size = ", " + std::to_string(each) + " B each";
    const View all = whole(byte, each * ranks);
    const View one = other(byte, each);
    // A range of shards that wraps around the end is two messages.
    expect_within(("all_gather" + size).c_str(), {2 * (log + 1), 3 * (log + 1), all.size()},
                  [&](const Comm& comm) { return comm.iall_gather(one, all); });
    // In these each shard goes straight to its rank. Only what a rank sends is counted.
    const std::int64_t rounds = 2 * (log + 1);
    expect_within(("gather" + size).c_str(), {rounds, rounds, all.size()},
                  [&](const Comm& comm) { return comm.igather(one, all, 1); });
    expect_within(("scatter" + size).c_str(), {rounds, ranks + log, all.size()},
                  [&](const Comm& comm) { return comm.iscatter(all, one, 1); });
    expect_within(("all_to_all" + size).c_str(), {rounds, ranks + log, all.size()},
                  [&](const Comm& comm) { return comm.iall_to_all(all, other(byte, all.size())); });
  }
}

INSTANTIATE_TEST_SUITE_P(Traffic, TrafficOfThousands, testing::Values(4096, 4095),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dtpack::test
