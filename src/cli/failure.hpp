#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace dtpack::cli {

enum class ExitCode : std::uint8_t {
  success = 0,
  failed = 1,       ///< Wrong data, or an error along the way.
  usage = 2,        ///< The command line asks for something that cannot be done anywhere.
  unavailable = 3,  ///< It asks for something that this build or this machine lacks.
};

/// Ends the program with a message and a particular exit code.
class Failure : public std::runtime_error {
 public:
  Failure(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ExitCode code() const noexcept { return code_; }

 private:
  ExitCode code_;
};

inline void print_error(const std::exception& error) {
  std::fprintf(stderr, "dtpack: %s\n", error.what());
}

}  // namespace dtpack::cli
