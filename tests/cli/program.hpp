#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace dtpack::test {

struct Outcome {
  int exit_code = -1;
  std::string output;  ///< Standard output and standard error together.
};

inline Outcome run_shell(const std::string& command) {
  FILE* const pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start " + command);
  Outcome outcome;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) {
    outcome.output += static_cast<char>(letter);
  }
  const int status = pclose(pipe);
  if (WIFEXITED(status)) outcome.exit_code = WEXITSTATUS(status);
  return outcome;
}

inline Outcome run(const std::string& arguments) { return run_shell("'" PROGRAM "' " + arguments); }

inline void expect_outcome(const Outcome& outcome, int exit_code,
                           std::initializer_list<const char*> patterns) {
  EXPECT_EQ(outcome.exit_code, exit_code) << outcome.output;
  for (const char* pattern : patterns) {
    EXPECT_THAT(outcome.output, ::testing::ContainsRegex(pattern));
  }
}

}  // namespace dtpack::test
