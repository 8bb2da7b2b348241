// Two ranks in host memory: dtpack beside the same MPI with derived datatypes.
#include <mpi.h>

#include <cstdio>

#include "bench/comm/races.hpp"
#include "workloads/mpi_version.hpp"

int main(int argc, char** argv) {
  using namespace dtpack::bench;
  Races races;
  MPI_Init(nullptr, nullptr);
  // Changing the option from one call to the next on one communicator would cost a vote.
  MPI_Comm duplicate = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
  const Comms comms{dtpack::Comm(MPI_COMM_WORLD),
                    dtpack::Comm(duplicate, {.shared_memory = false})};
  const dtpack::Comm& world = comms.world;
  if (world.size() != 2) std::fprintf(stderr, "comm_bench needs 2 ranks, not %d\n", world.size());
  benchmark::AddCustomContext("MPI", dtpack::workloads::mpi_version());
  add_memory_benchmarks(world);
  add_transfer_races(races, comms);
  add_all_reduce_races(races, comms);
  add_all_to_all_races(races, comms);
  add_collective_races(races, comms);
  add_pattern_races(races, comms);
  const bool succeeded =
      world.size() == 2 && races.read_options(argc, argv, world.rank()) && races.run_all({});
  if (succeeded) std::printf("rank %d of 2 passed\n", world.rank());
  MPI_Comm_free(&duplicate);
  MPI_Finalize();
  return succeeded ? 0 : 1;
}
