// Plays a random MPI program for each seed, and writes what each rank saw to FOLDER/RANK.
// compare.sh runs it with and without the interposer.
//
//   pmpi_differential_test FOLDER FIRST_SEED LAST_SEED
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "scenarios.hpp"
#include "support/mpi_program.hpp"
#include "transcript.hpp"

namespace dtpack::differential {
namespace {

constexpr int steps_per_program = 8;
/// A step that has deadlocked ends its rank, long before CTest would.
constexpr unsigned deadlock_seconds = 60;

struct Scenario {
  const char* name;
  void (*play)(Round&);
  int weight;
  bool is_erroneous = false;
};

constexpr Scenario scenarios[] = {
    {"messages", play_messages, 8},
    {"sendrecv", play_sendrecv, 2},
    {"cancelled receive", play_cancelled_receive, 1},
    {"freed receive", play_freed_receive, 3},
    {"freed send", play_freed_send, 1},
    {"packing", play_packing, 2},
    {"collectives", play_collectives, 14},
    {"bad message argument", play_bad_message_argument, 1, true},
    {"misfit message", play_misfit_message, 2, true},
    {"bad packing", play_bad_packing, 1, true},
    {"bad collective argument", play_bad_collective_argument, 1, true},
    {"misfit collective", play_misfit_collective, 2, true},
};

const Scenario& random_scenario(Random& random) {
  std::vector<const Scenario*> lots;
  for (const Scenario& scenario : scenarios) lots.insert(lots.end(), scenario.weight, &scenario);
  return *lots[random.below(static_cast<int>(lots.size()))];
}

/// @returns false if MPI raised an error for a correct scenario, which would then test little.
bool play_step(int seed, int step) {
  Random random(mix(seed, step));
  const Scenario& scenario = random_scenario(random);
  // By default the interposer passes a type on until it has been used some times.
  const int rounds = random.pick({1, 1, 1, 1, 2, 2, 3, 3, 6, 12});
  const Reuse reuse = random.pick({Reuse::kept, Reuse::rebuilt, Reuse::altered, Reuse::fresh});
  const std::uint64_t step_seed = random.bits();
  const int errors_before = errors_raised();
  KeptTypes kept;
  for (int number = 0; number < rounds; ++number) {
    alarm(deadlock_seconds);
    label_lines(text("seed ", seed, " step ", step, " round ", number));
    note(scenario.name);
    Round round(step_seed, number, reuse, kept);
    scenario.play(round);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (scenario.is_erroneous || errors_raised() == errors_before) return true;
  std::fprintf(stderr, "seed %d step %d: MPI raised an error in a correct program\n", seed, step);
  return false;
}

bool play_programs(const char* folder, int first_seed, int last_seed) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  open_transcript(text(folder, "/", rank));
  note_errors_of(MPI_COMM_WORLD, "the world");
  note_errors_of(MPI_COMM_SELF, "self");
  std::vector<char> for_buffered_sends(16 << 20);
  bool passed = true;
  for (int seed = first_seed; seed <= last_seed; ++seed) {
    int bytes = static_cast<int>(for_buffered_sends.size());
    MPI_Buffer_attach(for_buffered_sends.data(), bytes);
    for (int step = 0; step < steps_per_program; ++step) passed &= play_step(seed, step);
    void* detached = nullptr;
    MPI_Buffer_detach(&detached, &bytes);
  }
  return passed;
}

}  // namespace
}  // namespace dtpack::differential

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fprintf(stderr, "usage: %s FOLDER FIRST_SEED LAST_SEED\n", argv[0]);
    return 2;
  }
  dtpack::test::start_mpi(argc, argv, MPI_THREAD_SINGLE);
  const bool passed =
      dtpack::differential::play_programs(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  dtpack::test::check_for_leaks();
  MPI_Finalize();
  return dtpack::test::report(passed);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
