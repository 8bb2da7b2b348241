#pragma once

#include <string>
#include <vector>

#include "cli/failure.hpp"

namespace dtpack::cli {

struct BenchOptions {
  std::vector<std::string> layouts{"transposed_tensor", "halo_x3"};
  std::string memory = "auto";
  double seconds = 0.25;
  double mpi_limit_seconds = 10;
};

/// Starts MPI, measures each layout, prints the table from rank 0, and ends MPI.
[[nodiscard]] ExitCode run_two_ranks(const BenchOptions& options);

}  // namespace dtpack::cli
