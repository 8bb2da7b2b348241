// The interposer, linked to the emulator.
#include <chrono>
#include <cstdlib>
#include <latch>
#include <thread>

#include "device/runtime.hpp"
#include "dtpack/mpi.hpp"
#include "emulator/control.hpp"
#include "harness.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/stats.hpp"
#include "support/cuda.hpp"

namespace dtpack::test {
namespace {

std::optional<emulator::ExposeDeviceMemory> exposed;
/// Where the first block that MPI was last to send to its neighbours begins.
std::uintptr_t first_block_sent = 0;

int note_first_block(const void* source, const int* counts, const MPI_Aint* places, auto... rest) {
  first_block_sent = reinterpret_cast<std::uintptr_t>(source) + places[0];
  static const auto real = reinterpret_cast<decltype(&PMPI_Neighbor_alltoallw)>(
      pmpi::find_next("PMPI_Neighbor_alltoallw"));
  return real(source, counts, places, rest...);
}

}  // namespace

std::optional<std::int64_t> handled_so_far() { return pmpi::total_calls[0].load(); }

bool make_mpi_cuda_aware() {
  // Open MPI's own CUDA support reaches the memory through the stand-in driver.
  if (std::getenv("OMPI_MCA_opal_cuda_support") != nullptr) return true;
  exposed.emplace();
  return setenv("DTPACK_CUDA_AWARE", "1", 1) == 0;
}

namespace {

/// As another stream sees it, without waiting for any.
Ints peek(const Array& array, int length) {
  const OwnStream stream;
  Ints seen(length);
  cudaMemcpyAsync(seen.data(), array.data(), length * sizeof(int), cudaMemcpyDefault, stream.get());
  cudaStreamSynchronize(stream.get());
  return seen;
}

// The emulator runs a stream only when something waits for it.
TEST(GpuStreams, ACallFollowsTheDefaultStreamAndWaitsForNoOther) {
  const Committed type(every_second(4));
  const Array source(blank(4), Memory::device);
  const Array destination(blank(4), Memory::device);
  const Array other(blank(4), Memory::pinned);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  cudaMemsetAsync(source.data(), 0, 32, nullptr);
  cudaMemsetAsync(other.data(), 0, 32, stream);

  EXPECT_HANDLED(MPI_Sendrecv(source.data(), 1, type, 0, 0, destination.data(), 1, type, 0, 0,
                              MPI_COMM_SELF, MPI_STATUS_IGNORE));
  EXPECT_EQ(other.data()[0], gap);
  EXPECT_EQ(peek(destination, 8), spread({0, 0, 0, 0}));
  cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
}

TEST(GpuStreams, ADenseTypeIsStagedOnlyIfMpiCannotReachIt) {
  MPI_Datatype dense = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(4, MPI_INT, &dense);
  const Committed type(dense);
  const Array source(counting(1, 4), Memory::device);
  Ints arrived(4);
  const bool is_staged = !mpi_is_cuda_aware() || pmpi::settings().force;
  EXPECT_TRUE(ended_as(is_staged ? "handled" : "dense",
                       MPI_Sendrecv(source.data(), 1, type, 0, 0, arrived.data(), 4, MPI_INT, 0, 0,
                                    MPI_COMM_SELF, MPI_STATUS_IGNORE)));
  EXPECT_EQ(arrived, counting(1, 4));
}

TEST(GpuStreams, ABarrierWaitsForAFreedReceiveThatAnotherThreadIsUnpacking) {
  const Committed type(every_second(4));
  const Array destination(blank(4), Memory::device);
  const Ints message = counting(1, 4);
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &other);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_HANDLED(MPI_Irecv(destination.data(), 1, type, 0, 0, MPI_COMM_SELF, &request));
  MPI_Request_free(&request);
  PMPI_Send(message.data(), 4, MPI_INT, 0, 0, MPI_COMM_SELF);

  // The unpack follows this, which runs once the draining thread waits for it.
  std::latch is_draining(1);
  const auto stall = [](void* latch) {
    static_cast<std::latch*>(latch)->count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  };
  cudaLaunchHostFunc(nullptr, stall, &is_draining);
  std::jthread drainer([&] { MPI_Barrier(other); });
  is_draining.wait();
  MPI_Barrier(MPI_COMM_SELF);
  EXPECT_EQ(peek(destination, 8), spread(message));
  drainer.join();
  MPI_Comm_free(&other);
}

// Open MPI knows device memory only by a block's pointer, and never looks into its datatype.
TEST(GpuStreams, AStagedBlockFromBottomKeepsAPointerOfItsOwnOnADevice) {
  pmpi::Next<"PMPI_Neighbor_alltoallw", decltype(PMPI_Neighbor_alltoallw)>::address =
      note_first_block;
  const Array source(spread(counting(1, 4)), Memory::device);
  const Ints plain = counting(5, 2);
  Ints arrived(6);
  const Committed strided(every_second(4));
  const std::array<int, 2> own_rank{0, 0};
  MPI_Comm loops = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 2, own_rank.data(), MPI_UNWEIGHTED, 2,
                                 own_rank.data(), MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &loops);
  const std::array<MPI_Aint, 2> addresses{reinterpret_cast<MPI_Aint>(source.data()),
                                          reinterpret_cast<MPI_Aint>(plain.data())};
  EXPECT_HANDLED(
      MPI_Neighbor_alltoallw(MPI_BOTTOM, Ints{1, 2}.data(), addresses.data(),
                             std::array<MPI_Datatype, 2>{strided, MPI_INT}.data(), arrived.data(),
                             Ints{4, 2}.data(), std::array<MPI_Aint, 2>{0, 16}.data(),
                             std::array<MPI_Datatype, 2>{MPI_INT, MPI_INT}.data(), loops));
  EXPECT_EQ(arrived, counting(1, 6));
  const Memory seen = device::locate(reinterpret_cast<void*>(first_block_sent)).memory;
  EXPECT_EQ(seen == Memory::device, mpi_is_cuda_aware());
  MPI_Comm_free(&loops);
}

/// Long enough for CUDA IPC, and for MPI's own copy from a rank to itself.
constexpr int long_length = 30'000;

TEST(GpuMessages, ABasePointerMayLieBeforeTheAllocation) {
  constexpr MPI_Aint offset = 1 << 24;
  MPI_Datatype face = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(1, long_length, &offset, MPI_INT, &face);
  const Committed type(face);
  const int peer = 1 - rank();
  const Array source(counting(rank(), long_length), Memory::device);
  const Array destination(Ints(long_length), Memory::device);
  const auto base = [](const Array& array) {
    return reinterpret_cast<void*>(reinterpret_cast<MPI_Aint>(array.data()) - offset);
  };
  EXPECT_HANDLED(MPI_Sendrecv(base(source), 1, type, peer, 0, base(destination), 1, type, peer, 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  EXPECT_EQ(destination.read(), counting(peer, long_length));
}

TEST(GpuMessages, AReceiveWhoseLengthIsKnownInTimeStaysOnTheDevice) {
  if (exposed || !mpi_is_cuda_aware()) GTEST_SKIP() << "this MPI uses no CUDA IPC";
  const Committed type(every_second(long_length));
  const int peer = 1 - rank();
  const Array source(spread(counting(rank(), long_length)), Memory::device);
  const Array destination(blank(long_length), Memory::device);
  const std::int64_t before = emulator::ipc_bytes();
  EXPECT_HANDLED(MPI_Sendrecv(source.data(), 1, type, peer, 0, destination.data(), 1, type, peer, 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  destination.write(blank(long_length));
  std::array<MPI_Request, 2> requests{};
  EXPECT_HANDLED(MPI_Isend(source.data(), 1, type, peer, 0, MPI_COMM_WORLD, requests.data()));
  MPI_Probe(peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_HANDLED(MPI_Irecv(destination.data(), 1, type, peer, 0, MPI_COMM_WORLD, &requests[1]));
  for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(destination.read(), spread(counting(peer, long_length)));
  EXPECT_EQ(emulator::ipc_bytes() - before, 2 * long_length * sizeof(int));
}

TEST(GpuMessages, ARankSendsItselfHostData) {
  const Committed type(every_second(long_length));
  const Ints values = counting(1, long_length);
  const Ints gapped = spread(values);
  const auto expect_arrives = [&](const auto& transfer) {
    const Array destination(blank(long_length), Memory::device);
    transfer(destination.data());
    EXPECT_EQ(destination.read(), gapped);
  };
  for (const int sender : {0, MPI_ANY_SOURCE}) {
    expect_arrives([&](int* to) {
      EXPECT_HANDLED(MPI_Sendrecv(values.data(), long_length, MPI_INT, 0, 0, to, 1, type, sender, 0,
                                  MPI_COMM_SELF, MPI_STATUS_IGNORE));
    });
    expect_arrives([&](int* to) {
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_HANDLED(MPI_Irecv(to, 1, type, sender, 0, MPI_COMM_SELF, &request));
      PMPI_Send(values.data(), long_length, MPI_INT, 0, 0, MPI_COMM_SELF);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
  }
  const int own_rank = 0;
  MPI_Comm loop = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, &own_rank, MPI_UNWEIGHTED, 1, &own_rank,
                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &loop);
  expect_arrives([&](int* to) {
    const int one = 1;
    const MPI_Aint start = 0;
    MPI_Datatype both = type;
    EXPECT_HANDLED(
        MPI_Neighbor_alltoallw(gapped.data(), &one, &start, &both, to, &one, &start, &both, loop));
  });
  MPI_Comm_free(&loop);
}

TEST(GpuMessages, ARankReceivesInAPlainDeviceArrayWhatItHasPacked) {
  if (!mpi_is_cuda_aware()) GTEST_SKIP() << "this MPI is not CUDA-aware";
  // A large transpose, which is handled whatever the MPI.
  constexpr int side = 512;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Datatype columns = MPI_DATATYPE_NULL;
  MPI_Type_vector(side, 1, side, MPI_INT, &column);
  MPI_Type_create_hvector(side, 1, sizeof(int), column, &columns);
  MPI_Type_free(&column);
  const Committed type(columns);
  const Ints matrix = counting(0, side * side);
  const Array destination(Ints(matrix.size()), Memory::device);
  EXPECT_HANDLED(MPI_Sendrecv(matrix.data(), 1, type, 0, 0, destination.data(), side * side,
                              MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
  Ints transposed;
  for (int i = 0; i < side * side; ++i) transposed.push_back(i % side * side + i / side);
  EXPECT_EQ(destination.read(), transposed);
}

}  // namespace
}  // namespace dtpack::test
