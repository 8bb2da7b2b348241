// What the program does without starting MPI.
#include "cli/program.hpp"

namespace dtpack::test {
namespace {

TEST(CommandLine, PrintsItsVersion) { expect_outcome(run("--version"), 0, {"^dtpack [0-9.]+\n$"}); }

TEST(CommandLine, NeedsASubcommand) { expect_outcome(run(""), 2, {"Usage", "bench"}); }

TEST(CommandLine, NamesAnUnknownSubcommand) { expect_outcome(run("bnech"), 2, {"bnech"}); }

TEST(CommandLine, ListsTheLayouts) {
  expect_outcome(run("bench --list"), 0, {"^transposed_tensor ", "\nhalo_x1 ", "\nblock_cyclic "});
}

TEST(CommandLine, RefusesBadOptions) {
  expect_outcome(run("bench --memory tape"), 2, {"--memory: tape"});
  expect_outcome(run("bench --seconds=-1"), 2, {"-1 is not from 0 to 3600 seconds"});
  expect_outcome(run("bench --seconds nan"), 2, {"nan is not from 0 to 3600 seconds"});
  expect_outcome(run("bench --mpi-limit soon"), 2, {"--mpi-limit"});
}

}  // namespace
}  // namespace dtpack::test
