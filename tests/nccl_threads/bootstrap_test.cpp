// A Comm over NCCL from a caller's Bootstrap, in a program without MPI. The ranks are threads, each
// on one of the emulator's GPUs.
#include "comm/refusal.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "dtpack/exchange.hpp"
#include "ranks/nccl_double.hpp"
#include "support/cuda.hpp"
#include "support/expect.hpp"

namespace dtpack::test {

namespace {

constexpr int ranks = 2;

namespace dt = dtpack;

/// A key-value store, such as a launcher gives its ranks.
class Store {
 public:
  void set(const std::string& key, std::span<const std::byte> value) {
    const std::lock_guard lock(mutex_);
    values_[key].assign(value.begin(), value.end());
    changed_.notify_all();
  }
  void get(const std::string& key, std::span<std::byte> value) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return values_.contains(key); });
    ASSERT_EQ(values_[key].size(), value.size());
    std::ranges::copy(values_[key], value.begin());
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Bytes> values_;
};

// NOLINTBEGIN(modernize-use-nodiscard)
// [doc]
class StoreBootstrap : public dt::Bootstrap {
 public:
  StoreBootstrap(Store& store, int rank, int size) : store_(store), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const std::string prefix = "dtpack/" + std::to_string(++round_) + "/";
    store_.set(prefix + std::to_string(rank_), own);
    for (int peer = 0; peer < size_; ++peer)  // get() waits until the key is set.
      store_.get(prefix + std::to_string(peer), all.subspan(peer * own.size(), own.size()));
  }

 private:
  Store& store_;
  int rank_;
  int size_;
  int round_ = 0;
};
// [/doc]
// NOLINTEND(modernize-use-nodiscard)

/// The manual's, which a test can make go wrong.
struct ThreadBootstrap final : StoreBootstrap {
  using StoreBootstrap::StoreBootstrap;

  [[nodiscard]] int rank() const override { return claimed_rank.value_or(StoreBootstrap::rank()); }
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    if (is_broken) throw std::runtime_error("the store is down");
    StoreBootstrap::all_gather(own, all);
  }

  std::optional<int> claimed_rank;
  bool is_broken = false;
};

void on_each_rank(const std::function<void(ThreadBootstrap&)>& body) {
  Store store;
  {
    std::array<std::jthread, ranks> threads;
    for (int rank = 0; rank < ranks; ++rank) {
      threads.at(rank) = std::jthread([&, rank] {
        cudaSetDevice(rank);
        ThreadBootstrap bootstrap(store, rank, ranks);
        EXPECT_NO_THROW(body(bootstrap));
      });
    }
  }
  EXPECT_EQ(nccl_double::live_communicators, 0);
}

Bytes bytes_of(const std::vector<int>& numbers) {
  const auto bytes = std::as_bytes(std::span(numbers));
  return {bytes.begin(), bytes.end()};
}

TEST(NcclFromABootstrap, ReducesExchangesAndSplits) {
  on_each_rank([](ThreadBootstrap& bootstrap) {
    const Comm comm = Comm::nccl(bootstrap);
    bootstrap.is_broken = true;
    const int rank = comm.rank();
    EXPECT_EQ(rank, bootstrap.rank());
    const OwnStream stream;
    const Buffer data(bytes_of({1 + rank, 10 + rank, 100 + rank, 0}), Memory::device);

    comm.all_reduce(tensor(data.data(), int32, {2}, {2}), Op::sum, {.stream = stream.get()});
    EXPECT_EQ(data.read(), bytes_of({3, 10 + rank, 201, 0}));

    Exchange exchange(comm, {{1 - rank, int32, 4}}, {{1 - rank, int32, 12}});
    exchange.start({data.data()}, {.stream = stream.get()});
    exchange.wait();
    EXPECT_EQ(data.read(), bytes_of({3, 10 + rank, 201, 11 - rank}));

    const Comm reversed = comm.split(0, -rank);
    reversed.broadcast(View(data.data(), int32, 4), 0, {.stream = stream.get(), .checked = true});
    EXPECT_EQ(data.read(), bytes_of({3, 11, 201, 10}));
    EXPECT_EQ(comm.split(rank).size(), 1);
  });
}

TEST(NcclFromABootstrap, AWrongBootstrapIsRefusedBeforeNcclWaitsForItsRanks) {
  on_each_rank([](ThreadBootstrap& bootstrap) {
    const auto connect = [&] { return Comm::nccl(bootstrap); };
    bootstrap.claimed_rank = 0;
    expect_error(connect, ErrorCode::invalid_argument, {"rank 0's bytes in the place of rank 1's"});
    bootstrap.claimed_rank = ranks;
    expect_error(connect, ErrorCode::invalid_argument, {"rank 2 is not one of its 2 ranks"});
    bootstrap.claimed_rank = 0;
    bootstrap.is_broken = true;
    EXPECT_THAT(connect, testing::ThrowsMessage<std::runtime_error>("the store is down"));
  });
}

TEST(NcclFromABootstrap, WhatFailsOnOneRankIsThrownOnAll) {
  nccl_double::judge = [](std::string_view function) {
    return function.find("ncclGetUniqueId") != function.npos ? ncclSystemError : ncclSuccess;
  };
  on_each_rank([](ThreadBootstrap& bootstrap) {
    expect_error([&] { return Comm::nccl(bootstrap); }, ErrorCode::nccl, {"ncclGetUniqueId"});
    const auto cause = std::make_exception_ptr(Error(ErrorCode::overflow, "the caller's own"));
    expect_error(
        [&] {
          if (bootstrap.rank() == 1) detail::refuse_bootstrap("Comm::nccl", bootstrap, cause);
          return Comm::nccl(bootstrap);
        },
        ErrorCode::overflow, {"the caller's own"});
  });
  nccl_double::judge = nullptr;
}

}  // namespace
}  // namespace dtpack::test
