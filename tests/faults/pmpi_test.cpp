// Runs small MPI programs over the interposer, and each time fails the next allocation or call in
// it. A program must get the right data or an MPI error, and nothing may leak. This MPI is not told
// of the emulated GPUs, so a device buffer that reaches it ends the process.
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <vector>

#include "dtpack/memory.hpp"
#include "emulator/control.hpp"
#include "emulator/faults.hpp"
#include "injector.hpp"
#include "pmpi/requests.hpp"
#include "pmpi_calls.hpp"
#include "support/expect.hpp"
#include "support/mpi_program.hpp"

namespace dtpack::test {
namespace {

/// Errors of requests and datatypes come here, since they belong to no communicator.
int errors_on_world = 0;
// NOLINTNEXTLINE(*-non-const-parameter,cert-dcl50-cpp)
void count_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++errors_on_world; }

/// One rank that is its own neighbour on both sides, and on which errors return.
MPI_Comm ring = MPI_COMM_NULL;

Bytes bytes_of_ints(const std::vector<int>& values) {
  const auto all = std::as_bytes(std::span(values));
  return {all.begin(), all.end()};
}

/// What a program works on. It must bring `count` of `type` from `source` to `destination`.
class Program {
 public:
  static constexpr int extent_ints = 14;

  Program(Memory memory, int its_count)
      : count(its_count),
        source_(bytes_of_ints(numbers(1)), memory),
        destination_(bytes_of_ints(numbers(-1'000'000)), memory) {
    // With its empty blocks the list is too long to be recognised, so every run imports it.
    const std::array<int, 40> lengths{3, 1, 4};
    const std::array<MPI_Aint, 40> displacements{0, 20, 40};
    const int blocks = count > 2 ? 40 : 3;
    MPI_Type_create_hindexed(blocks, lengths.data(), displacements.data(), MPI_INT, &type);
    packed.resize(8 * count);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// It ends what an error has left, as a careful program would.
  ~Program() {
    discard_messages();
    for (MPI_Request& request : requests) {
      int is_done = 0;
      MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
      if (is_done == 0) MPI_Cancel(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    }
    MPI_Barrier(ring);
    for (MPI_Datatype* each : {&type, &copy}) {
      if (*each != MPI_DATATYPE_NULL) MPI_Type_free(each);
    }
  }

  [[nodiscard]] void* source() const { return source_.data(); }
  [[nodiscard]] void* destination() const { return destination_.data(); }
  [[nodiscard]] int packed_bytes() const { return 32 * count; }

  void expect_moved() const {
    std::vector<int> expected = numbers(-1'000'000);
    for (int i = 0; i < count; ++i) {
      for (const int place : {0, 1, 2, 5, 10, 11, 12, 13})
        expected[i * extent_ints + place] = 1 + i * extent_ints + place;
    }
    EXPECT_TRUE(same_bytes(destination_.read(), bytes_of_ints(expected)));
  }

  int count;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Datatype copy = MPI_DATATYPE_NULL;
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::vector<int> packed;

 private:
  [[nodiscard]] std::vector<int> numbers(int first) const {
    std::vector<int> values(count * extent_ints);
    std::iota(values.begin(), values.end(), first);
    return values;
  }

  void discard_messages() {
    for (int is_here = 1; is_here != 0;) {
      MPI_Iprobe(0, 0, ring, &is_here, MPI_STATUS_IGNORE);
      if (is_here != 0) MPI_Recv(packed.data(), 8 * count, MPI_INT, 0, 0, ring, MPI_STATUS_IGNORE);
    }
  }

  Buffer source_;
  Buffer destination_;
};

/// It stops at the first call that returns an error, and says whether there was one.
using Steps = std::function<bool(Program&)>;

std::array<std::int64_t, 5> count_live_things() {
  release_cached_memory();
  return {live_heap_blocks(), live_allocator_blocks(), emulator::live_allocations(),
          emulator::live_handles(), live_datatypes()};
}

/// @returns whether the program saw an error.
bool run_once(const Steps& steps, Memory memory, int count, const Injector& plan) {
  bool has_failed = false;
  {
    Program program(memory, count);
    errors_on_world = 0;
    injector = plan;
    counts_heap_blocks = true;
    has_failed = MPI_Type_commit(&program.type) != MPI_SUCCESS || steps(program);
    counts_heap_blocks = false;
    injector.disarm();
    has_failed = has_failed || errors_on_world > 0;
    if (!has_failed) program.expect_moved();
  }
  EXPECT_FALSE(pmpi::Orphans::any());
  release_cached_memory();
  return has_failed;
}

void sweep_interposer(const Steps& steps) {
  int faults = 0;
  int errors = 0;
  for (const Memory memory : {Memory::host, Memory::device}) {
    // A message that is staged inside its request, one that is guarded, and one that is probed.
    for (const int count : {2, 100, 2100}) {
      SCOPED_TRACE(testing::Message() << count << " in memory " << static_cast<int>(memory));
      ASSERT_FALSE(run_once(steps, memory, count, {}));
      for (Injector plan : {Injector{.fault = Fault::heap},
                            {.fault = Fault::heap, .persists = true},
                            {.fault = Fault::allocator, .persists = true},
                            {.fault = Fault::cuda},
                            {.fault = Fault::mpi}}) {
        for (plan.countdown = 1; !testing::Test::HasFailure(); ++plan.countdown) {
          SCOPED_TRACE(testing::Message() << "fault " << static_cast<int>(plan.fault) << " at call "
                                          << plan.countdown);
          auto before = count_live_things();
          errors += run_once(steps, memory, count, plan) ? 1 : 0;
          if (injector.failed_call.empty()) break;
          ++faults;
          if (count_live_things() == before) continue;
          // What is made once for the process does not grow again. A leak does.
          before = count_live_things();
          run_once(steps, memory, count, plan);
          EXPECT_EQ(count_live_things(), before) << injector.failed_call;
        }
      }
    }
  }
  EXPECT_GT(errors, 0);
  EXPECT_LT(errors, faults) << "no fault was ever made good";
  testing::Test::RecordProperty("faults", faults);
}

// MPI_SUCCESS is 0, so `||` goes on to the next call only after success.
// NOLINTBEGIN(readability-implicit-bool-conversion,clang-analyzer-optin.mpi.*)

TEST(InterposerFaults, PackAndUnpackWithADuplicate) {
  sweep_interposer([](Program& p) {
    int end = 0;
    int position = 0;
    return MPI_Pack(p.source(), p.count, p.type, p.packed.data(), p.packed_bytes(), &end, ring) ||
           MPI_Type_dup(p.type, &p.copy) ||
           MPI_Unpack(p.packed.data(), end, &position, p.destination(), p.count, p.copy, ring);
  });
}

TEST(InterposerFaults, ABlockingSend) {
  sweep_interposer([](Program& p) {
    return MPI_Irecv(p.destination(), p.count, p.type, 0, 0, ring, p.requests.data()) ||
           MPI_Send(p.source(), p.count, p.type, 0, 0, ring) ||
           MPI_Wait(p.requests.data(), MPI_STATUS_IGNORE);
  });
}

TEST(InterposerFaults, ABlockingReceive) {
  sweep_interposer([](Program& p) {
    int index = 0;
    return MPI_Isend(p.source(), p.count, p.type, 0, 0, ring, p.requests.data()) ||
           MPI_Recv(p.destination(), p.count, p.type, 0, 0, ring, MPI_STATUS_IGNORE) ||
           MPI_Waitany(2, p.requests.data(), &index, MPI_STATUS_IGNORE);
  });
}

TEST(InterposerFaults, Sendrecv) {
  sweep_interposer([](Program& p) -> bool {
    return MPI_Sendrecv(p.source(), p.count, p.type, 0, 0, p.destination(), p.count, p.type, 0, 0,
                        ring, MPI_STATUS_IGNORE);
  });
}

TEST(InterposerFaults, PersistentRequests) {
  sweep_interposer([](Program& p) {
    int is_done = 0;
    return MPI_Recv_init(p.destination(), p.count, p.type, 0, 0, ring, p.requests.data()) ||
           MPI_Send_init(p.source(), p.count, p.type, 0, 0, ring, &p.requests[1]) ||
           MPI_Startall(2, p.requests.data()) ||
           MPI_Request_get_status(p.requests[0], &is_done, MPI_STATUS_IGNORE) ||
           MPI_Waitall(2, p.requests.data(), MPI_STATUSES_IGNORE) ||
           MPI_Request_free(p.requests.data());
  });
}

TEST(InterposerFaults, RequestsThatAreFreedInFlight) {
  sweep_interposer([](Program& p) {
    if (MPI_Isend(p.source(), p.count, p.type, 0, 0, ring, p.requests.data()) ||
        MPI_Request_free(p.requests.data()) ||
        MPI_Irecv(p.destination(), p.count, p.type, 0, 0, ring, &p.requests[1]) ||
        MPI_Request_free(&p.requests[1]))
      return true;
    while (pmpi::Orphans::any()) MPI_Barrier(ring);
    return false;
  });
}

TEST(InterposerFaults, BcastAndAlltoall) {
  sweep_interposer([](Program& p) {
    return MPI_Bcast(p.source(), p.count, p.type, 0, ring) ||
           MPI_Alltoall(p.source(), p.count, p.type, p.destination(), p.count, p.type, ring);
  });
}

TEST(InterposerFaults, Gather) {
  sweep_interposer([](Program& p) -> bool {
    return MPI_Gather(p.source(), p.count, p.type, p.destination(), p.count, p.type, 0, ring);
  });
}

TEST(InterposerFaults, ANonBlockingCollective) {
  sweep_interposer([](Program& p) {
    const int place = 0;
    const bool has_failed = MPI_Iallgatherv(p.source(), p.count, p.type, p.destination(), &p.count,
                                            &place, p.type, ring, p.requests.data());
    return MPI_Wait(p.requests.data(), MPI_STATUS_IGNORE) || has_failed;
  });
}

TEST(InterposerFaults, Alltoallv) {
  sweep_interposer([](Program& p) -> bool {
    const int place = 0;
    return MPI_Alltoallv(p.source(), &p.count, &place, p.type, p.destination(), &p.count, &place,
                         p.type, ring);
  });
}

TEST(InterposerFaults, Alltoallw) {
  sweep_interposer([](Program& p) -> bool {
    const int place = 0;
    return MPI_Alltoallw(p.source(), &p.count, &place, &p.type, p.destination(), &p.count, &place,
                         &p.type, ring);
  });
}

TEST(InterposerFaults, NeighborAlltoallw) {
  sweep_interposer([](Program& p) -> bool {
    // What goes to one side comes in from the other.
    const std::array counts{p.count / 2, p.count / 2};
    const MPI_Aint middle = MPI_Aint{4} * Program::extent_ints * counts[0];
    const std::array<MPI_Aint, 2> from{0, middle};
    const std::array<MPI_Aint, 2> to{middle, 0};
    const std::array types{p.type, p.type};
    return MPI_Neighbor_alltoallw(p.source(), counts.data(), from.data(), types.data(),
                                  p.destination(), counts.data(), to.data(), types.data(), ring);
  });
}

// NOLINTEND(readability-implicit-bool-conversion,clang-analyzer-optin.mpi.*)

}  // namespace
}  // namespace dtpack::test

int main(int argc, char** argv) {
  using namespace dtpack::test;
  testing::InitGoogleTest(&argc, argv);
  setenv("DTPACK_FORCE", "1", 1);
  setenv("DTPACK_CUDA_AWARE", "0", 1);
  start_mpi(argc, argv, MPI_THREAD_FUNNELED);
  if (dtpack::device_count() == 0) return 1;
  const int size = 1;
  const int is_periodic = 1;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &is_periodic, 0, &ring);
  MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
  MPI_Errhandler counter = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_error, &counter);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, counter);
  MPI_Errhandler_free(&counter);
  // The interposer prints the cause of each error. Sanitizers write to the descriptor, which stays.
  std::FILE* const terminal = std::exchange(stderr, std::fopen("/dev/null", "w"));
  install_injector();

  const bool passed = RUN_ALL_TESTS() == 0;
  std::fclose(std::exchange(stderr, terminal));
  MPI_Comm_free(&ring);
  check_for_leaks();
  MPI_Finalize();
  return report(passed);
}
