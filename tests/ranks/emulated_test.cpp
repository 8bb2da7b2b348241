// What only the emulator can show of Exchange and the collectives over MPI.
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

}  // namespace
}  // namespace dtpack::test
