#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "call.hpp"
#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "launcher.hpp"
#include "support/expect.hpp"
#include "tensor.hpp"

namespace dtpack::test {

/// One rank of a test on any number of ranks, which is skipped where this machine lacks its
/// setting.
class OnRanks : public testing::TestWithParam<Setting> {
 protected:
  using enum Collective;
  /// The type of data that is only moved.
  static constexpr Basic counted = Basic::int32;

  void SetUp() override;
  void TearDown() override;
  void TestBody() override = 0;

  /// Runs a `Rank`'s body as each rank of this process.
  template <class Rank>
  static void run_as_each_rank() {
    run_ranks(GetParam(), [] {
      return [each = std::shared_ptr<OnRanks>(std::make_shared<Rank>())] {
        each->SetUp();
        each->TestBody();
        each->TearDown();
      };
    });
  }

  [[nodiscard]] static bool is_nccl() { return GetParam().carrier == Setting::Carrier::nccl; }
  /// Packed values of that type.
  [[nodiscard]] static Bytes numbers(const Shape& shape, int seed) {
    return random_bytes(count_of(shape) * 4, seed);
  }
  /// With other strides on each rank, and again others for each `variant`.
  [[nodiscard]] Tensor make(Basic type, const Shape& shape, const Bytes& values = {},
                            int variant = 0) const;
  /// Lengths that differ, of which the second is 0.
  [[nodiscard]] Shape uneven_sizes(std::int64_t scale = 1) const;
  [[nodiscard]] std::int64_t start_of(const Shape& sizes, int shard) const;

  /// With this rank's memory and stream, on `comm`.
  [[nodiscard]] Call call(Collective collective, const Arguments& arguments = {}) const;
  /// Makes that call, and expects its result.
  void check(Collective collective, const Arguments& arguments = {}) const;
  /// Rising shapes of 4-byte elements, on both sides of each size at which the algorithm changes.
  [[nodiscard]] std::vector<Shape> shapes_for(Collective collective) const;

  // These do not go through dtpack, and so move none of its work on.

  /// Waits until all ranks have come here.
  void meet() const;
  /// Every rank's `own`, which are equally long.
  [[nodiscard]] std::vector<Bytes> of_each_rank(const Bytes& own) const;

  const std::shared_ptr<Launcher> launcher = own_launcher(GetParam());
  const Comm world = launcher->world();
  Comm comm = world;
  const int rank = world.rank();
  const int ranks = world.size();
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  const int last = ranks - 1;
  const Memory memory = rank % 2 == 0 ? GetParam().even_ranks : GetParam().odd_ranks;
  /// One that no other stream waits for, unless the data is in pageable memory.
  Stream stream;

 private:
  std::shared_ptr<const void> stream_owner_;
};

/// TEST_P for a body that also runs where the ranks are threads, each with a fixture of its own.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEST_RANKS(suite, name)                            \
  struct suite##name final : suite {                       \
    void TestBody() override;                              \
  };                                                       \
  TEST_P(suite, name) { run_as_each_rank<suite##name>(); } \
  void suite##name::TestBody()
// NOLINTEND(bugprone-macro-parentheses)

#define DTPACK_SKIP_ON_ONE_RANK() \
  if (ranks == 1) GTEST_SKIP() << "it needs a peer"

#define DTPACK_SKIP_WITHOUT_COUNTS() \
  if (GetParam().carrier == Setting::Carrier::links) GTEST_SKIP() << "nothing counts its messages"

#define DTPACK_IN_SETTINGS(prefix, suite, settings) \
  INSTANTIATE_TEST_SUITE_P(prefix, suite, settings, testing::PrintToStringParamName())
#define DTPACK_ON_HOST(suite) DTPACK_IN_SETTINGS(Host, suite, testing::ValuesIn(host_settings()))
/// Over MPI, or the threads that take its place.
#define DTPACK_OVER_MPI(suite) \
  DTPACK_ON_HOST(suite);       \
  DTPACK_IN_SETTINGS(Gpu, suite, testing::ValuesIn(gpu_settings_over_mpi()))
/// The same with only the first host setting, for what goes through MPI wherever the ranks are.
#define DTPACK_OVER_MPI_ALONE(suite)                                         \
  DTPACK_IN_SETTINGS(Host, suite, testing::Values(host_settings().front())); \
  DTPACK_IN_SETTINGS(Gpu, suite, testing::ValuesIn(gpu_settings_over_mpi()))
#define DTPACK_OVER_NCCL(suite) DTPACK_IN_SETTINGS(Nccl, suite, testing::ValuesIn(nccl_settings()))

/// While one lives, it measures the scratch memory that dtpack holds. That is the process's, so
/// ranks that are threads share one count.
class ScratchMeter {
 public:
  ScratchMeter();
  ScratchMeter(const ScratchMeter&) = delete;
  ScratchMeter& operator=(const ScratchMeter&) = delete;
  ~ScratchMeter();

  [[nodiscard]] std::int64_t peak(Memory memory) const;
  [[nodiscard]] std::int64_t peak() const;

 private:
  class Counting;
};

}  // namespace dtpack::test
