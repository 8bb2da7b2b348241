#include "mpi/backend/launcher.hpp"

#include <array>
#include <cstdlib>

#include "base/fail.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {
namespace {

struct Launcher {
  const char* name;
  const char* size_variable;
  const char* rank_variable;  ///< A script that has only set the size has started nothing yet.
  const char* advice;
  /// Whether its count of one is believed. Scripts often copy WORLD_SIZE from MPI's own world.
  bool vouches_for_one = true;
};

constexpr const char* use_own_mpiexec =
    "start the job with the mpiexec of the MPI that this program runs on";

// Launchers nest, as when mpiexec runs in a Slurm step, so the first that has set its variables
// decides. Slurm's SLURM_NTASKS would not do, since a batch script has it too.
constexpr std::array launchers{
    Launcher{"torchrun or a launcher like it", "WORLD_SIZE", "RANK",
             "in Python use Comm.from_torch(), or else start the job with the mpiexec of the MPI "
             "that this program runs on",
             false},
    Launcher{"Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", use_own_mpiexec},
    Launcher{"an mpiexec or srun with PMI, as for MPICH,", "PMI_SIZE", "PMI_RANK", use_own_mpiexec},
    Launcher{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
             "give srun the --mpi option that this MPI needs, such as --mpi=pmix, or use mpiexec"},
};

const char* variable(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
}

int ranks_in(MPI_Comm communicator) {
  int size = 0;
  DTPACK_MPI_CALL(MPI_Comm_size, communicator, &size);
  return size;
}

}  // namespace

void require_launched_ranks(MPI_Comm communicator) {
  if (communicator == MPI_COMM_SELF || !has_world() || ranks_in(MPI_COMM_WORLD) > 1) return;
  // A lone process may have spawned others, or connected to them.
  int is_inter = 0;
  DTPACK_MPI_CALL(MPI_Comm_test_inter, communicator, &is_inter);
  if (is_inter != 0 || ranks_in(communicator) > 1) return;

  for (const Launcher& launcher : launchers) {
    const char* const size = variable(launcher.size_variable);
    if (size == nullptr || variable(launcher.rank_variable) == nullptr) continue;
    // What is typed into the shell of `srun --pty` runs once, however many tasks the step has.
    const bool is_typed = &launcher == &launchers.back() && variable("SLURM_PTY_PORT") != nullptr;
    const bool is_one = is_typed || std::strtol(size, nullptr, 10) <= 1;
    if (is_one && launcher.vouches_for_one) return;
    if (is_one) continue;
    detail::fail(ErrorCode::mpi, "Comm: ", launcher.name, " has started several ranks (",
                 launcher.size_variable, '=', size,
                 "), but MPI_COMM_WORLD has only this one, so no data would reach the others; ",
                 launcher.advice, ". A process that is meant to be alone can use MPI_COMM_SELF");
  }
}

}  // namespace dtpack::mpi
