#include <array>

#include "cli/commands.hpp"

namespace dtpack::cli {
namespace {

ExitCode run(int argc, char** argv) {
  CLI::App program("Packs and sends non-contiguous data, on GPUs and on the host.", "dtpack");
  program.set_version_flag("--version", "dtpack " DTPACK_VERSION);
  program.footer("Exit codes: 0 success, 1 failure, 2 bad usage, 3 not in this build or machine.");
  program.require_subcommand(0, 1);
  const std::array commands{add_describe(program), add_match(program), add_info(program),
                            add_bench(program)};
  try {
    program.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? ExitCode::success : ExitCode::usage;
  }
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run();
  }
  std::fputs(program.help().c_str(), stderr);
  return ExitCode::usage;
}

}  // namespace
}  // namespace dtpack::cli

int main(int argc, char** argv) {
  namespace cli = dtpack::cli;
  try {
    return static_cast<int>(cli::run(argc, argv));
  } catch (const cli::Failure& failure) {
    cli::print_error(failure);
    return static_cast<int>(failure.code());
  } catch (const std::exception& error) {
    cli::print_error(error);
    return static_cast<int>(cli::ExitCode::failed);
  }
}
