// The interposer, linked to the emulator.
#include "emulator/control.hpp"
#include "harness.hpp"
#include "pmpi/outcome.hpp"
#include "support/cuda.hpp"

namespace dtpack::test {
namespace {

std::optional<emulator::ExposeDeviceMemory> exposed;

}  // namespace

std::optional<std::int64_t> handled_so_far() { return pmpi::calls_with[0].load(); }

bool pretend_cuda_awareness() {
  exposed.emplace();
  return true;
}

namespace {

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
  {
    const emulator::ExposeDeviceMemory without_waiting;
    EXPECT_EQ(Ints(destination.data(), destination.data() + 8), spread({0, 0, 0, 0}));
  }
  cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
}

TEST(GpuStreams, ADenseTypeIsStagedOnlyIfMpiCannotReachIt) {
  MPI_Datatype dense = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(4, MPI_INT, &dense);
  const Committed type(dense);
  const Array source(counting(1, 4), Memory::device);
  Ints arrived(4);
  const bool is_staged = !exposed || pmpi::settings().force;
  EXPECT_TRUE(ended_as(is_staged ? "handled" : "dense",
                       MPI_Sendrecv(source.data(), 1, type, 0, 0, arrived.data(), 4, MPI_INT, 0, 0,
                                    MPI_COMM_SELF, MPI_STATUS_IGNORE)));
  EXPECT_EQ(arrived, counting(1, 4));
}

}  // namespace
}  // namespace dtpack::test

extern "C" int MPIX_Query_cuda_support() { return dtpack::test::exposed ? 1 : 0; }
