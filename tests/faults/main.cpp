#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <cstdlib>

#include "dtpack/memory.hpp"
#include "injector.hpp"
#include "mpi_calls.hpp"
#include "ranks/nccl_double.hpp"
#include "support/mpi_program.hpp"

namespace dtpack::test {
namespace {

void inject_into_nccl() {
  nccl_double::judge = [](std::string_view call) {
    const auto has = [&](std::string_view part) { return call.find(part) != call.npos; };
    const bool may_ignore = has("Destroy") || has("Abort") || has("GetAsyncError");
    const Duty duty = may_ignore ? Duty::may_ignore : Duty::report;
    return injector.fails(Fault::nccl, call, duty) ? ncclSystemError : ncclSuccess;
  };
  // Only the votes are summed as uint64.
  nccl_double::mirror = [](ncclDataType_t type, std::span<std::byte> data) {
    if (type == ncclUint64) reflect_vote(data);
  };
}

}  // namespace
}  // namespace dtpack::test

int main(int argc, char** argv) {
  using namespace dtpack::test;
  testing::InitGoogleTest(&argc, argv);
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
  // Only this component makes a window on one rank, and only for one thread.
  setenv("OMPI_MCA_osc", "pt2pt", 1);
#endif
  start_mpi(argc, argv, MPI_THREAD_FUNNELED);
  static std::array<char, 1 << 20> for_buffered_sends;
  MPI_Buffer_attach(for_buffered_sends.data(), for_buffered_sends.size());
  if (dtpack::device_count() != 2) return 1;
  install_injector();
  inject_into_nccl();

  const bool passed = RUN_ALL_TESTS() == 0;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0) MPI_Finalize();
  return report(passed);
}
