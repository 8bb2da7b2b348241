// The subcommands, one file each.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "cli/failure.hpp"

namespace dtpack::cli {

struct Command {
  const CLI::App* parser;
  std::function<ExitCode()> run;  ///< Called if the command line names this subcommand.
};

[[nodiscard]] Command add_bench(CLI::App& program);
[[nodiscard]] Command add_describe(CLI::App& program);
[[nodiscard]] Command add_info(CLI::App& program);
[[nodiscard]] Command add_match(CLI::App& program);

}  // namespace dtpack::cli
