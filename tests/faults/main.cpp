#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <cstdlib>

#include "dtpack/memory.hpp"
#include "injector.hpp"
#include "support/mpi_program.hpp"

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

  const bool passed = RUN_ALL_TESTS() == 0;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0) MPI_Finalize();
  return report(passed);
}
