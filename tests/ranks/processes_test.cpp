// Ranks that are forked processes, with no MPI and no launcher to end the job when one dies.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "comm/tuning.hpp"
#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

/// Gathers through memory that the ranks have inherited.
class ForkBootstrap final : public Bootstrap {
 public:
  struct Board {
    std::atomic<int> arrivals;
    std::array<std::byte, 64 << 10> bytes;
  };

  ForkBootstrap(Board& board, int rank, int size) : board_(board), rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    std::ranges::copy(own, board_.bytes.begin() + rank_ * std::ssize(own));
    meet();
    std::copy_n(board_.bytes.begin(), all.size(), all.begin());
    meet();
  }
  void meet() {
    ++board_.arrivals;
    for (awaited_ += size_; board_.arrivals < awaited_;) std::this_thread::yield();
  }

 private:
  Board& board_;
  int rank_;
  int size_;
  int awaited_ = 0;
};

/// Runs `body` as each rank, and gives their wait statuses. None is reaped before rank 0.
std::vector<int> run_processes(int ranks, const std::function<void(ForkBootstrap&)>& body) {
  using Board = ForkBootstrap::Board;
  auto* const board = static_cast<Board*>(
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::vector<int> statuses(ranks);
  std::vector<pid_t> children(ranks);
  static_cast<void>(std::fflush(nullptr));
  for (int rank = 0; rank < ranks; ++rank) {
    children[rank] = fork();
    if (children[rank] != 0) continue;
    alarm(60);
    ForkBootstrap bootstrap(*board, rank, ranks);
    EXPECT_NO_THROW(body(bootstrap));
    static_cast<void>(std::fflush(nullptr));
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (int rank = 0; rank < ranks; ++rank) waitpid(children[rank], &statuses[rank], 0);
  munmap(board, sizeof(Board));
  return statuses;
}

std::vector<struct stat> open_segments() {
  std::vector<struct stat> segments;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    if (std::filesystem::read_symlink(entry, gone).string().starts_with("/memfd:dtpack"))
      stat(entry.path().c_str(), &segments.emplace_back());
  }
  return segments;
}

TEST(Processes, TheMemoryIsSmallPrivateNamelessAndFreedWithTheComm) {
  for (const int ranks : {2, 5, 40}) {
    const auto body = [&](Bootstrap& bootstrap) {
      {
        const Comm comm = Comm::shared_memory(bootstrap);
        const std::vector<struct stat> segments = open_segments();
        ASSERT_EQ(segments.size(), 1);
        EXPECT_LE(segments[0].st_size, 4 << 20);
        EXPECT_GE(segments[0].st_blocks * 512, segments[0].st_size)
            << "a page might be refused later";
        EXPECT_EQ(segments[0].st_mode & 0777, 0600);
        EXPECT_EQ(segments[0].st_nlink, 0);

        constexpr std::int64_t each = 30'000;
        const std::vector<int> sent(each * ranks, comm.rank());
        std::vector<int> received(sent.size());
        comm.all_to_all(View(sent.data(), int32, each * ranks),
                        View(received.data(), int32, each * ranks));
        for (std::int64_t i = 0; i < each * ranks; ++i) ASSERT_EQ(received[i], i / each);
      }
      EXPECT_TRUE(open_segments().empty());
    };
    EXPECT_THAT(run_processes(ranks, body), testing::Each(0)) << ranks << " ranks";
  }
}

TEST(Processes, AKilledRankEndsEveryWait) {
  // In the second, rank 2 waits for rank 1, which lives on, and only that for the dead one.
  for (const bool is_direct : {true, false}) {
    const auto body = [&](ForkBootstrap& bootstrap) {
      const Comm comm = Comm::shared_memory(bootstrap, {.agree = is_direct});
      comm.barrier();
      int number = 0;
      const View data(&number, int32);
      if (comm.rank() == 3) {
        bootstrap.meet();
        static_cast<void>(std::raise(SIGKILL));
      }
      bootstrap.meet();
      if (is_direct) {
        expect_error([&] { comm.all_reduce(data, Op::sum); }, ErrorCode::aborted,
                     {"rank 3", "has "});
      } else if (comm.rank() == 1) {
        expect_error([&] { comm.broadcast(data, 3); }, ErrorCode::aborted, {"rank 3", "died"});
        std::this_thread::sleep_for(20 * detail::tuning::watch_period);
      } else if (comm.rank() == 2) {
        expect_error([&] { comm.broadcast(data, 3); }, ErrorCode::aborted, {"rank 1"});
      }
    };
    EXPECT_THAT(run_processes(4, body), testing::ElementsAre(0, 0, 0, SIGKILL));
  }
}

TEST(Processes, ARankMayEndAsSoonAsItHasSent) {
  const auto body = [](Bootstrap& bootstrap) {
    const Comm comm = Comm::shared_memory(bootstrap, {.agree = false});
    comm.barrier();
    std::vector<int> numbers(5000, comm.rank() + 1);
    // Rank 0 waits for the slow one long after the quick one has gone.
    if (comm.rank() == 2) std::this_thread::sleep_for(6 * detail::tuning::watch_period);
    std::vector<int> all(3 * numbers.size());
    comm.gather(View(numbers.data(), int32, 5000), View(all.data(), int32, 15'000), 0);
    EXPECT_EQ(std::accumulate(all.begin(), all.end(), 0), comm.rank() == 0 ? 30'000 : 0);
  };
  EXPECT_THAT(run_processes(3, body), testing::Each(0));
}

TEST(Processes, AForkedChildIsRefusedAndTakesNothingOfItsParents) {
  const auto body = [](ForkBootstrap& bootstrap) {
    const Comm comm = Comm::shared_memory(bootstrap);
    std::vector<int> sums(100'000, comm.rank() + 1);
    int number = 1;
    if (comm.rank() == 1) bootstrap.meet();
    Request request = comm.iall_reduce(sums, Op::sum);
    if (comm.rank() == 0) {
      const pid_t child = fork();
      if (child == 0) {
        expect_error([&] { comm.all_reduce(View(&number, int32), Op::sum); },
                     ErrorCode::unsupported, {"forked"});
        request = {};
        _exit(testing::Test::HasFailure() ? 1 : 0);
      }
      bootstrap.meet();
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
    }
    request.wait();
    comm.all_reduce(View(&number, int32), Op::sum);
    EXPECT_EQ(number, 2);
    EXPECT_THAT(sums, testing::Each(3));
  };
  EXPECT_THAT(run_processes(2, body), testing::Each(0));
}

TEST(Processes, RanksThatMistakeTheirNumbersAreRefused) {
  class Mistaken final : public Bootstrap {
   public:
    Mistaken(Bootstrap& real, int number) : real_(real), number_(number) {}
    [[nodiscard]] int rank() const override { return number_; }
    [[nodiscard]] int size() const override { return real_.size(); }
    void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
      real_.all_gather(own, all);
    }

   private:
    Bootstrap& real_;
    int number_;
  };
  const auto body = [](Bootstrap& bootstrap) {
    for (const int number : {0, 1 - bootstrap.rank()}) {
      Mistaken mistaken(bootstrap, number);
      expect_error([&] { return Comm::shared_memory(mistaken); }, ErrorCode::mismatch,
                   {"its own number"});
    }
  };
  EXPECT_THAT(run_processes(2, body), testing::Each(0));
}

TEST(Processes, ALimitOnOneRankIsAnErrorOnAllAndNoSignal) {
  for (const auto limited : {RLIMIT_FSIZE, RLIMIT_NOFILE}) {
    const auto body = [&](Bootstrap& bootstrap) {
      rlimit limit{};
      getrlimit(limited, &limit);
      const rlimit low{limited == RLIMIT_FSIZE ? 65'536U : 0U, limit.rlim_max};
      if (bootstrap.rank() == 1) setrlimit(limited, &low);
      expect_error([&] { return Comm::shared_memory(bootstrap); }, ErrorCode::unsupported,
                   {limited == RLIMIT_FSIZE ? "rank 1 could not reserve it" : "not used"});
      setrlimit(limited, &limit);
      Comm::shared_memory(bootstrap).barrier();
    };
    EXPECT_THAT(run_processes(2, body), testing::Each(0));
  }
}

}  // namespace
}  // namespace dtpack::test
