// Faults planted in kernels, each beside a correct twin.
#include <algorithm>
#include <array>

#include "emulator/tests/fixture.hpp"

namespace dtpack::emulator {
namespace {

using namespace kernels;

constexpr std::uint32_t tile_size = 256;
constexpr std::uint32_t tile_count = 4;

enum class Fault {
  none,
  no_barrier_before_read,
  no_barrier_before_reuse,
  early_return,
  two_barriers
};

struct ReverseArgs {
  const int* from;
  int* to;
  Fault fault;
};

DTPACK_KERNEL(tile_size) reverse_tiles(const ReverseArgs args) {
  int* tile = dyn_shared<int>();
  const std::uint32_t lane = thread_index();
  if (args.fault == Fault::early_return && lane == 7) return;

  for (std::uint32_t t = block_index(); t < tile_count; t += grid_blocks()) {
    tile[lane] = ld<int>(args.from + t * tile_size + lane);
    // NOLINTNEXTLINE(bugprone-branch-clone): two different barriers are the fault
    if (args.fault == Fault::two_barriers && lane == 7) {
      barrier();
    } else if (args.fault != Fault::no_barrier_before_read) {
      barrier();
    }
    st(args.to + t * tile_size + lane, tile[tile_size - 1 - lane]);
    if (args.fault != Fault::no_barrier_before_reuse) barrier();
  }
}

class Barriers : public EmulatorTest, public testing::WithParamInterface<Order> {
 protected:
  Barriers() { set_order(GetParam()); }

  bool reverses(Fault fault, std::uint32_t shared_bytes = tile_size * sizeof(int)) {
    std::vector<int> values = iota(tile_count * tile_size);
    const ReverseArgs args{on_device(values), on_device(values), fault};
    EXPECT_OK(launch(reverse_tiles, {tile_count, tile_size, shared_bytes}, stream, args));
    for (auto tile = values.begin(); tile != values.end(); tile += tile_size) {
      std::reverse(tile, tile + tile_size);
    }
    return read(args.to, values.size()) == values;
  }
};

INSTANTIATE_TEST_SUITE_P(BothOrders, Barriers, testing::Values(Order::forward, Order::reversed));

TEST_P(Barriers, MissingBeforeAReadGivesWrongOutput) {
  EXPECT_TRUE(reverses(Fault::none));
  EXPECT_FALSE(reverses(Fault::no_barrier_before_read));
}

TEST_P(Barriers, MissingBeforeReuseShowsOnceBlocksLoop) {
  EXPECT_TRUE(reverses(Fault::no_barrier_before_reuse));
  limit_grid(2);
  EXPECT_TRUE(reverses(Fault::none));
  EXPECT_FALSE(reverses(Fault::no_barrier_before_reuse));
}

TEST_P(Barriers, DivergenceAborts) {
  EXPECT_TRUE(reverses(Fault::none));
  EXPECT_DEATH(reverses(Fault::early_return), "divergent barrier.*255 of the 256 threads");
  EXPECT_DEATH(reverses(Fault::two_barriers), "divergent barrier.*thread 7 at .*kernel_test.cpp");
}

TEST_P(Barriers, SharedMemoryOverrunAborts) {
  if (!address_sanitizer) GTEST_SKIP() << "only AddressSanitizer watches shared memory";
  EXPECT_TRUE(reverses(Fault::none));
  EXPECT_DEATH(reverses(Fault::none, (tile_size - 1) * sizeof(int)), "heap-buffer-overflow");
}

using Kernels = EmulatorTest;

/// Appends each thread's number to a list whose first entry is its length.
DTPACK_KERNEL(2) log_threads(int* log) {
  const int length = ld<int>(log) + 1;
  st(log, length);
  st(log + length, static_cast<int>(block_index() * 2 + thread_index()));
}

TEST_F(Kernels, RunInTheOrderSetAtLaunch) {
  int* forward = on_device({0, 0, 0, 0, 0});
  int* reversed = on_device({0, 0, 0, 0, 0});
  EXPECT_OK(launch(log_threads, {2, 2}, stream, forward));
  set_order(Order::reversed);
  EXPECT_OK(launch(log_threads, {2, 2}, stream, reversed));
  EXPECT_EQ(read(forward, 5), (std::vector{4, 0, 1, 2, 3}));
  EXPECT_EQ(read(reversed, 5), (std::vector{4, 3, 2, 1, 0}));
}

DTPACK_KERNEL(1) read_then_clear_shared(int* seen) {
  st(seen + block_index(), *dyn_shared<int>());
  *dyn_shared<int>() = 0;
}

TEST_F(Kernels, EachBlockFindsJunkInSharedMemory) {
  int* seen = on_device({0, 0});
  EXPECT_OK(launch(read_then_clear_shared, {2, 1, sizeof(int)}, stream, seen));
  for (int value : read(seen, 2)) EXPECT_NE(value, 0);
}

template <std::size_t bytes>
DTPACK_KERNEL(1024)
ignore(std::array<char, bytes>) {}

TEST_F(Kernels, LaunchHasCudasLimits) {
  const auto with = [&](LaunchShape shape) { return launch(ignore<1>, shape, stream, {}); };
  limit_grid(1);
  EXPECT_OK(with({0x7fff'ffff, 1024, 48 * 1024}));
  EXPECT_EQ(with({.blocks = 0}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(with({.blocks = 0x8000'0000}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(with({.threads = 0}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(with({.threads = 1025}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(with({.shared_bytes = 48 * 1024 + 1}), cudaErrorInvalidValue);
  EXPECT_OK(launch(ignore<32'764>, {}, stream, {}));
  EXPECT_EQ(launch(ignore<32'765>, {}, stream, {}), cudaErrorInvalidValue);
}

TEST_F(Kernels, AccessesAreCountedByWidth) {
  struct Row {
    std::int64_t fields[3];
  };
  const int* from = on_device(iota(12));
  int* to = on_device(std::vector<int>(12));
  const Accesses before = accesses();
  EXPECT_OK(queue_copy<uint4>(from, to, 3, stream));
  EXPECT_OK(queue_copy<Row>(from, to, 2, stream));
  EXPECT_EQ(read(to, 12), iota(12));

  const Accesses after = accesses();
  EXPECT_EQ(after.loads[16] - before.loads[16], 3);
  EXPECT_EQ(after.stores[16] - before.stores[16], 3);
  EXPECT_EQ(after.loads[8] - before.loads[8], 6);
  EXPECT_EQ(after.loads[4], before.loads[4]);
}

TEST(Devices, DoNotPassForGpus) {
  cudaDeviceProp properties;
  EXPECT_OK(cudaGetDeviceProperties(&properties, 1));
  EXPECT_STREQ(properties.name, "GPU emulator");
  EXPECT_EQ(cudaGetDeviceProperties(&properties, 2), cudaErrorInvalidDevice);
}

TEST(Intrinsics, MatchTheirDefinitions) {
  EXPECT_EQ(mul_high(0xffff'ffffu, 0xffff'ffffu), 0xffff'fffeu);
  EXPECT_EQ(mul_high(std::uint64_t{1} << 63, std::uint64_t{10}), 5u);
  EXPECT_EQ(funnel_shift_right(0x4433'2211, 0x8877'6655, 0), 0x4433'2211u);
  EXPECT_EQ(funnel_shift_right(0x4433'2211, 0x8877'6655, 24), 0x7766'5544u);
}

}  // namespace
}  // namespace dtpack::emulator
