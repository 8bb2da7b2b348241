// `dtpack info`.
#include <hwy/targets.h>

#include <cstdio>

#include "cli/commands.hpp"
#include "cli/gpu.hpp"
#include "cli/mpi_info.hpp"
#include "dtpack/memory.hpp"

namespace dtpack::cli {
namespace {

void print_gpus() {
  if (device_count() == 0) std::printf("GPUs:  none (%s)\n", gpu::why_none());
  for (int index = 0; index < device_count(); ++index) {
    gpu::select(index);
    std::printf("GPU %d: %s\n", index, gpu::name().c_str());
  }
}

ExitCode print_info() {
  // Highway lists the best first, and dispatches to that.
  std::printf("SIMD:  %s\n", hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
  print_gpus();
  // An MPI that cannot start ends the process.
  std::fflush(stdout);
  std::printf("MPI:   %s\n", mpi_info().c_str());
  return ExitCode::success;
}

}  // namespace

Command add_info(CLI::App& program) {
  return {
      program.add_subcommand("info", "Show the SIMD target, the GPUs, and if MPI is CUDA-aware"),
      print_info};
}

}  // namespace dtpack::cli
