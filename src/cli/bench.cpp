// The command line of `dtpack bench`.
#include <cstdio>
#include <memory>

#include "cli/commands.hpp"
#include "cli/layouts.hpp"
#include "cli/two_ranks.hpp"

namespace dtpack::cli {
namespace {

ExitCode list_layouts() {
  for (const Layout& layout : named_layouts()) {
    std::printf("%-18s %s\n", layout.name.c_str(), layout.description.c_str());
  }
  return ExitCode::success;
}

/// CLI11's own range check lets NaN through.
CLI::Validator duration() {
  return {[](const std::string& text) -> std::string {
            const double seconds = std::strtod(text.c_str(), nullptr);
            return seconds >= 0 && seconds <= 3600 ? "" : text + " is not from 0 to 3600 seconds";
          },
          ""};
}

}  // namespace

Command add_bench(CLI::App& program) {
  CLI::App* const bench = program.add_subcommand(
      "bench", "Send layouts back and forth between two ranks, verify them, and print GB/s");
  bench->footer("Start it on two ranks: mpiexec -n 2 dtpack bench 'vector(4096,3,64,float32)'");

  const auto options = std::make_shared<BenchOptions>();
  bench
      ->add_option("LAYOUT", options->layouts,
                   "A name from --list, a type in the text form, or all")
      ->capture_default_str();
  const CLI::Option* const list = bench->add_flag("--list")->description("List the named layouts");
  bench->add_option("--memory", options->memory, "Where the data lives; auto prefers a GPU")
      ->check(CLI::IsMember({"auto", "host", "device"}))
      ->capture_default_str();
  bench->add_option("--seconds", options->seconds, "How long to time each path of each layout")
      ->check(duration())
      ->capture_default_str();
  bench
      ->add_option("--mpi-limit", options->mpi_limit_seconds,
                   "On a GPU, leave out MPI's path if a round trip would take more seconds")
      ->check(duration())
      ->capture_default_str();

  return {bench, [options, list] { return *list ? list_layouts() : run_two_ranks(*options); }};
}

}  // namespace dtpack::cli
