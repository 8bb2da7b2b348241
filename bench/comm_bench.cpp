// Two ranks in host memory: dtpack beside the same MPI with derived datatypes.
#include <mpi.h>

#include <array>
#include <cstdio>

#include "cli/mpi_version.hpp"
#include "comm_races.hpp"

namespace dtpack::bench {
namespace {

class Silence : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

bool run_benchmarks(const Comm& world) {
  add_memory_benchmarks(world);
  std::array<Races, 3> groups;
  add_ping_pong_races(groups[0], groups[1], world);
  add_all_to_all_races(groups[2], world);
  benchmark::AddCustomContext("MPI", cli::mpi_version());
  Silence silence;
  const bool reports = world.rank() == 0;
  bool succeeded = benchmark::RunSpecifiedBenchmarks(reports ? nullptr : &silence) > 0;
  for (const Races& races : groups) {
    if (reports) races.print_table();
    races.print_failures();
    succeeded = succeeded && !races.failed();
  }
  return succeeded;
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const dtpack::Comm world(MPI_COMM_WORLD);
  benchmark::Initialize(&argc, argv);
  bool succeeded = !benchmark::ReportUnrecognizedArguments(argc, argv);
  if (world.size() != 2) {
    std::fprintf(stderr, "comm_bench needs 2 ranks, not %d\n", world.size());
    succeeded = false;
  }
  succeeded = succeeded && dtpack::bench::run_benchmarks(world);
  if (succeeded) std::printf("rank %d of 2 passed\n", world.rank());
  MPI_Finalize();
  return succeeded ? 0 : 1;
}
