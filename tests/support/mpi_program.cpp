#include "support/mpi_program.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "device/runtime.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

// What MPI's own threads allocate, names that it formats, and what Open MPI loses by itself: in its
// windows and files, in non-blocking and persistent collectives, and as it walks some deep types.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libevent\nleak:pmix\nleak:libopen-rte\nleak:vasprintf\n"
         "leak:mca_osc_\nleak:mca_fcoll_\nleak:ompio\nleak:mca_coll_libnbc\n"
         "leak:opal_convertor_prepare_for_\n";
}
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
// The leak checker crashes on the thread-local storage of MPI's plug-ins. The preloaded interposer
// comes before the sanitizer's library, but replaces nothing of it.
extern "C" const char* __asan_default_options() {
  return "intercept_tls_get_addr=0:verify_asan_link_order=0";
}
#endif

namespace dtpack::test {
namespace {

int own_rank = 0;
int world_size = 0;

class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override { test_ = &test; }
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::cerr << "rank " << own_rank;
    if (test_ != nullptr) std::cerr << ", " << test_->test_suite_name() << '.' << test_->name();
    std::cerr << ": " << result << '\n';
  }

  const testing::TestInfo* test_ = nullptr;
};

}  // namespace

bool context_comes_first() { return std::getenv("DTPACK_TEST_LATE_CONTEXT") == nullptr; }

void start_mpi(int& argc, char**& argv, int thread_level) {
  if (device_count() > 0 && context_comes_first()) static_cast<void>(device::context_id());
  {
#ifdef __SANITIZE_ADDRESS__
    const __lsan::ScopedDisabler mpi_leaks_much_as_it_starts;
#endif
    int provided = 0;
    MPI_Init_thread(&argc, &argv, thread_level, &provided);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  if (own_rank == 0) return;
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  delete listeners.Release(listeners.default_xml_generator());
  listeners.Append(new FailurePrinter);
}

void check_for_leaks() {
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
}

int report(bool passed) {
  if (!passed) return 1;
  // One write, so that the ranks' lines do not mix.
  std::cout << "rank " + std::to_string(own_rank) + " of " + std::to_string(world_size) +
                   " passed\n"
            << std::flush;
  return 0;
}

}  // namespace dtpack::test
