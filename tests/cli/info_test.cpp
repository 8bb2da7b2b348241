// `dtpack info`, which starts MPI if the build has one.
#include "cli/program.hpp"
#include "dtpack/memory.hpp"

namespace dtpack::test {
namespace {

#ifdef MPIEXEC
// The test's environment turns CUDA support off in MPI.
constexpr const char* mpi = "\nMPI: .*not CUDA-aware.*To turn it on";
#else
constexpr const char* mpi = "\nMPI: +none .this build has no MPI";
#endif

TEST(Info, ShowsSimdGpusAndMpi) {
  expect_outcome(run_shell("'" PROGRAM "' info"), 0,
                 {"SIMD: +[A-Z]", device_count() == 0 ? "\nGPUs: +none" : "\nGPU 0: .", mpi});
}

#ifdef EMULATED_PROGRAM
TEST(Info, NamesEachGpu) {
  expect_outcome(run_shell("'" EMULATED_PROGRAM "' info"), 0, {"\nGPU 0: .", "\nGPU 1: ."});
}
#endif

}  // namespace
}  // namespace dtpack::test
