#include "cli/two_ranks.hpp"

namespace dtpack::cli {

ExitCode run_two_ranks(const BenchOptions& /*options*/) {
  throw Failure(ExitCode::unavailable,
                "bench needs MPI, and this build has none; install Open MPI or MPICH and rebuild");
}

}  // namespace dtpack::cli
