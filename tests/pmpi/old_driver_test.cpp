// The interposer on a driver that is too old for dtpack's CUDA runtime, but not for the program and
// its MPI. The program works without the interposer, so it must work with it.
#include <cuda.h>
#include <gmock/gmock.h>

#include <array>

#include "dtpack/memory.hpp"
#include "pmpi/stats.hpp"
#include "support/mpi_program.hpp"

namespace dtpack::test {
namespace {

std::int64_t total_calls(pmpi::Outcome outcome) {
  return pmpi::total_calls.at(static_cast<int>(outcome));
}

TEST(AnOldDriver, DeviceBuffersGoToMpiAndHostBuffersAreHandled) {
  ASSERT_EQ(device_count(), 0);
  const std::array data{0, 1, 2, 3, 4, 5, 6, 7};
  CUdeviceptr on_gpu = 0;
  ASSERT_EQ(cuMemAlloc(&on_gpu, sizeof(data)), CUDA_SUCCESS);
  cuMemcpyAsync(on_gpu, reinterpret_cast<CUdeviceptr>(data.data()), sizeof(data), nullptr);
  ASSERT_EQ(cuStreamSynchronize(nullptr), CUDA_SUCCESS);
  MPI_Datatype every_second = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 1, 2, MPI_INT, &every_second);
  MPI_Type_commit(&every_second);

  for (const void* source :
       {reinterpret_cast<const void*>(on_gpu), static_cast<const void*>(data.data())}) {
    std::array<int, 4> packed{};
    int position = 0;
    MPI_Pack(source, 1, every_second, packed.data(), sizeof(packed), &position, MPI_COMM_SELF);
    EXPECT_THAT(packed, testing::ElementsAre(0, 2, 4, 6));
    packed = {};
    MPI_Sendrecv(source, 1, every_second, 0, 0, packed.data(), 4, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    EXPECT_THAT(packed, testing::ElementsAre(0, 2, 4, 6));
    EXPECT_EQ(total_calls(pmpi::Outcome::unsupported), 2);
  }
  EXPECT_EQ(total_calls(pmpi::Outcome::handled), 2);
  MPI_Type_free(&every_second);
  cuMemFree(on_gpu);
}

}  // namespace
}  // namespace dtpack::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  dtpack::test::start_mpi(argc, argv);
  const bool passed = RUN_ALL_TESTS() == 0;
  MPI_Finalize();
  return dtpack::test::report(passed);
}
