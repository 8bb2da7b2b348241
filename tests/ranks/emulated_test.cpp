// What only the emulator can show of Exchange and the collectives over MPI.
#include <algorithm>
#include <array>
#include <numeric>

#include "dtpack/exchange.hpp"
#include "dtpack/window.hpp"
#include "emulator/control.hpp"
#include "fixture.hpp"
#include "machine.hpp"
#include "support/cuda.hpp"

bool dtpack::test::has_gpu_for_each(int /*ranks*/) { return true; }

namespace dtpack::test {
namespace {

using Emulated = OnRanks;

/// As another stream sees it, without waiting for the caller's.
Bytes peek(const Buffer& buffer) {
  Bytes seen(buffer.size());
  device::check(cudaMemcpy(seen.data(), buffer.data(), seen.size(), cudaMemcpyDefault),
                "cudaMemcpy");
  return seen;
}

TEST_P(Emulated, CallsFollowTheStreamAndAreCompleteWhenTheyReturn) {
  if (memory == Memory::host) stream = nullptr;
  const Buffer data(Bytes(4), memory == Memory::host ? Memory::pinned : memory);
  const auto fill_with = [&](int value) {
    cudaMemsetAsync(data.data(), value, 4, stream.handle());
  };
  const View gapped(data.data(), vector(2, 1, 2, int8));
  const auto gapped_with = [](int value, int gap) {
    return bytes_of(
        std::vector<std::int8_t>{static_cast<std::int8_t>(value), static_cast<std::int8_t>(gap),
                                 static_cast<std::int8_t>(value), static_cast<std::int8_t>(gap)});
  };

  fill_with(rank + 1);
  comm.broadcast(gapped, last, {.stream = stream});
  EXPECT_EQ(peek(data), gapped_with(ranks, rank + 1));

  fill_with(3);
  comm.all_reduce(gapped, Op::sum, {.stream = stream});
  EXPECT_EQ(peek(data), gapped_with(3 * ranks, 3));

  Exchange exchange(comm, {{next, gapped.type(), 1}}, {{previous, gapped.type()}});
  for (const bool blocks : {true, false}) {
    fill_with(rank + 5);
    exchange.start({data.data()}, {.stream = stream});
    if (blocks) exchange.wait();
    while (!exchange.test()) continue;
    EXPECT_EQ(peek(data), gapped_with(previous + 5, rank + 5));
  }
}

TEST_P(Emulated, DeviceDataIsReducedByKernels) {
  const Tensor data(Basic::float32, {30'000}, Tensor::Strides::dense, memory,
                    reals(Basic::float32, std::vector(30'000, 1.0)));
  const emulator::Counts before = emulator::counts();
  comm.all_reduce(data.view(), Op::sum, {.stream = stream});
  const bool on_gpu = memory == Memory::device || memory == Memory::managed;
  EXPECT_EQ(emulator::counts().launches - before.launches >= ranks - 1, on_gpu || ranks == 1);
  EXPECT_EQ(emulator::counts().copies, before.copies);
  data.expect_holds(reals(Basic::float32, std::vector(30'000, 1.0 * ranks)));
}

TEST_P(Emulated, TheDirectModeAsksWhereItsFieldsAre) {
  const Buffer data(Bytes(2), memory == Memory::managed ? Memory::host : memory);
  Exchange exchange(comm, {{next, int8}}, {{previous, int8, 1}}, {.route = Route::datatype});
  if (memory == Memory::device) {
    return expect_error([&] { exchange.start({data.data()}); }, ErrorCode::unsupported,
                        {"for host memory"});
  }
  for (const int value : {3, 4}) {
    if (memory == Memory::pinned) cudaMemsetAsync(data.data(), value, 1, stream.handle());
    exchange.start({data.data()}, {.stream = stream});
    exchange.wait();
    EXPECT_EQ(static_cast<int>(data.data()[1]), memory == Memory::pinned ? value : 0);
  }
}

TEST_P(Emulated, ACheckedExchangeFindsFieldsThatAreNotWhereItWasTold) {
  if (ranks == 1) GTEST_SKIP() << "it needs a peer";
  std::array<std::int8_t, 2> pageable{};
  Exchange exchange(comm, {{next, int8}}, {{previous, int8, 1}},
                    {.memory = Memory::device, .checked = true});
  expect_error([&] { exchange.start({pageable.data()}); }, ErrorCode::wrong_memory, {"pageable"});
}

TEST_P(Emulated, AnEarlierBadIndexStopsNoCollective) {
  if (memory != Memory::device) GTEST_SKIP() << "it needs a kernel";
  const Buffer index(bytes_of(std::vector{9}), memory);
  const Buffer source(bytes_of(std::vector(ranks, rank)), memory);
  const Buffer destination(bytes_of(std::vector(ranks, -1)), memory);
  const View from(source.data(), int32, ranks);
  const View to(destination.data(), int32, ranks);
  pack(indexed(from, View(index.data(), int32)), to, {.stream = stream});
  cudaStreamSynchronize(stream.handle());
  comm.all_to_all(from, to, {}, {}, {.stream = stream});
  std::vector<int> expected(ranks);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(destination.read(), bytes_of(expected));
  expect_error([&] { comm.synchronize(stream); }, ErrorCode::out_of_range, {"index 9"});
}

TEST_P(Emulated, TheCpuPacksAnOriginWhoseIndicesArePageable) {
  const Buffer exposed(Bytes(8), memory);
  const Buffer table(bytes_of(std::vector{5, 6, 7}), Memory::pinned);
  const std::vector indices{2, 0};
  Window window(comm, bytes(exposed.data(), 8), {.stream = stream});
  window.put(indexed(View(table.data(), int32, 3), indices), {next, vector(2, 1, -1, int32), 1, 4});
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(std::vector{5, 7}));
}

DTPACK_IN_SETTINGS(Gpu, Emulated, testing::ValuesIn(gpu_settings_over_mpi()));

/// Two device arrays, of which the second happens to begin where the first ends.
class Adjacent {
 public:
  static constexpr std::int64_t each = 64 << 10;

  explicit Adjacent(const Bytes& values) {
    for (const int i : {0, 1}) cudaMemcpy(blocks_[i], &values[i * each], each, cudaMemcpyDefault);
  }
  Adjacent(const Adjacent&) = delete;
  Adjacent& operator=(const Adjacent&) = delete;
  ~Adjacent() { std::ranges::for_each(blocks_, cudaFree); }

  [[nodiscard]] void* operator[](int i) const { return blocks_[i]; }
  [[nodiscard]] Bytes read() const {
    Bytes values(2 * each);
    cudaDeviceSynchronize();
    for (const int i : {0, 1}) cudaMemcpy(&values[i * each], blocks_[i], each, cudaMemcpyDefault);
    return values;
  }

 private:
  std::array<void*, 2> blocks_ = emulator::allocate_adjacent(each);
};

using AdjacentArrays = OnRanks;

TEST_P(AdjacentArrays, AreNotExchangedAsOne) {
  constexpr std::int64_t each = Adjacent::each;
  const Type one = contiguous(each, byte);
  const Type both = hindexed({each, each}, {0, each}, byte);
  for (const Memory told : {Memory::detect, Memory::device}) {
    Exchange by_regions(comm, {{next, one}, {next, one, each}},
                        {{previous, one}, {previous, one, each}}, {.memory = told});
    Exchange by_type(comm, {{next, both}}, {{previous, both}}, {.memory = told});
    for (Exchange* exchange : {&by_regions, &by_type}) {
      const Adjacent source(random_bytes(2 * each, rank));
      const Adjacent destination{Bytes(2 * each)};
      exchange->start({source[0]}, {destination[0]}, {.stream = stream});
      exchange->wait();
      EXPECT_TRUE(destination.read() == random_bytes(2 * each, previous));
    }
  }
}

TEST_P(AdjacentArrays, AreNotReducedOrBroadcastAsOne) {
  constexpr std::int64_t count = Adjacent::each / 4;
  const Adjacent data(bytes_of(std::vector(2 * count, 1)));
  comm.all_reduce({View(data[0], int32, count), View(data[1], int32, count)}, Op::sum,
                  {.stream = stream});
  EXPECT_TRUE(data.read() == bytes_of(std::vector(2 * count, ranks)));

  const Adjacent copied(random_bytes(8 * count, rank));
  comm.broadcast(View(copied[0], hvector(2, count, Adjacent::each, int32)), last,
                 {.stream = stream});
  EXPECT_TRUE(copied.read() == random_bytes(8 * count, last));
}

DTPACK_IN_SETTINGS(Gpu, AdjacentArrays, testing::Values(gpu_settings_over_mpi()[2]));
DTPACK_OVER_NCCL(AdjacentArrays);

/// It resets the GPU, and so has a run of the program to itself.
using BeforeAnyContext = OnRanks;

TEST_P(BeforeAnyContext, AnExchangeSharesMemoryAndStillTakesDeviceData) {
  device::check(cudaDeviceReset(), "cudaDeviceReset");
  const Shape shape{7, 30'001};
  const Type layout =
      Tensor(Basic::int32, shape, Tensor::Strides::padded, Memory::host).view().type();
  Exchange ring(comm, {{next, layout}}, {{previous, layout}});
  for (const Memory own :
       {Memory::host, rank == 0 ? Memory::device : Memory::host, Memory::device}) {
    const Tensor source(Basic::int32, shape, Tensor::Strides::padded, own, numbers(shape, rank));
    const Tensor destination(Basic::int32, shape, Tensor::Strides::padded, own);
    launcher->sent_to().clear();
    ring.start({source.data()}, {destination.data()});
    ring.wait();
    destination.expect_holds(numbers(shape, previous));
    EXPECT_TRUE(launcher->sent_to().empty());
  }
}

DTPACK_IN_SETTINGS(Host, BeforeAnyContext, testing::Values(host_settings().front()));

}  // namespace
}  // namespace dtpack::test
