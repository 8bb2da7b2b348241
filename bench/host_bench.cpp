// dtpack on one host thread, beside a plain loop and MPI.
#include <mpi.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "cli/mpi_version.hpp"
#include "host_races.hpp"

namespace dtpack::bench {

void verify(const cli::Sample& destination, const std::function<void()>& reset,
            const Contender& loop, std::initializer_list<Contender> others) {
  const auto outcome_of = [&](const Contender& contender) {
    reset();
    contender.time(1);
    return destination.storage();
  };
  const std::span<const std::byte> outcome = outcome_of(loop);
  const cli::Bytes expected(outcome.begin(), outcome.end());
  for (const Contender& contender : others) {
    if (std::memcmp(outcome_of(contender).data(), expected.data(), expected.size()) != 0) {
      throw std::runtime_error(contender.name + " and the plain loop give different bytes");
    }
  }
}

namespace {

bool run_benchmarks() {
  std::array<Races, 3> groups;
  add_pack_races(groups[0]);
  add_accumulate_races(groups[1]);
  add_index_races(groups[2]);
  benchmark::AddCustomContext("MPI", cli::mpi_version());
  bool succeeded = benchmark::RunSpecifiedBenchmarks() > 0;
  for (const Races& races : groups) {
    races.print_table();
    races.print_failures();
    succeeded = succeeded && !races.failed();
  }
  return succeeded;
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  MPI_Init(&argc, &argv);
  const bool succeeded = dtpack::bench::run_benchmarks();
  MPI_Finalize();
  return succeeded ? 0 : 1;
}
