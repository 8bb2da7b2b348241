// Runs the tests on all ranks. Rank 0 reports as usual, and the others only their failures.
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <iostream>

#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "dtpack/mpi.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace {

/// MPI leaks much of what it allocates as it starts.
void start_mpi(int& argc, char**& argv) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler ignore_leaks;
#endif
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
}

/// Now rather than at exit, while the plug-ins that the suppressions name are still loaded.
void check_for_leaks() {
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
}

class FailurePrinter : public testing::EmptyTestEventListener {
 public:
  explicit FailurePrinter(int rank) : rank_(rank) {}

 private:
  void OnTestStart(const testing::TestInfo& test) override { test_ = &test; }
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::cerr << "rank " << rank_;
    if (test_ != nullptr) std::cerr << ", " << test_->test_suite_name() << '.' << test_->name();
    std::cerr << ": " << result << '\n';
  }

  int rank_;
  const testing::TestInfo* test_ = nullptr;
};

template <class Call>
bool is_refused(const Call& call) {
  try {
    static_cast<void>(call());
  } catch (const dtpack::Error& error) {
    return error.code() == dtpack::ErrorCode::mpi;
  }
  return false;
}

/// Ends MPI while a type still has a datatype cached, as a static one would.
bool finalize_with_live_objects() {
  namespace dt = dtpack;
  const dt::Comm self(MPI_COMM_SELF);
  const std::array<int, 3> source{1, 2, 3};
  std::array<int, 2> destination{};
  const dt::View view(source.data(), dt::vector(2, 1, 2, dt::int32));
  self.sendrecv(view, 0, destination, 0, {.route = dt::Route::datatype});
  MPI_Finalize();
  return is_refused([&] { self.send(view, 0); }) &&
         is_refused([&] { return dt::to_mpi(dt::int32); });
}

}  // namespace

#ifdef __SANITIZE_ADDRESS__
// What MPI's own threads allocate, names that it formats, and what its windows and files lose.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libevent\nleak:pmix\nleak:libopen-rte\nleak:vasprintf\n"
         "leak:mca_osc_\nleak:mca_fcoll_\nleak:ompio\n";
}
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
// The leak checker misjudges the thread-local storage of MPI's plug-ins, and crashes on it.
extern "C" const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }
#endif

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const bool refused_before_init = is_refused([] { return dtpack::Comm(MPI_COMM_WORLD); });
  start_mpi(argc, argv);
  const dtpack::Comm world(MPI_COMM_WORLD);
  if (world.rank() != 0) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    delete listeners.Release(listeners.default_xml_generator());
    listeners.Append(new FailurePrinter(world.rank()));
  }

  const bool tests_passed = RUN_ALL_TESTS() == 0;
  check_for_leaks();
  const bool refused_after_finalize = finalize_with_live_objects();
  if (!refused_before_init || !refused_after_finalize) {
    std::cerr << "a call outside MPI's lifetime was not refused\n";
    return 1;
  }
  if (!tests_passed) return 1;
  std::cout << "rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size()) +
                   " passed\n"
            << std::flush;
}
