// What became of each call, and the two environment variables.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dtpack/error.hpp"

namespace dtpack::pmpi {

/// `handled`, or why the call went to MPI as it was. A call with several buffers has the earliest
/// of their outcomes in this list.
enum class Outcome : std::uint8_t {
  handled,
  erroneous,
  unsupported,
  ambiguous_type,
  mpi_as_fast,
  dense,
  predefined,  ///< Or never committed, which no call that raises no error can tell apart.
  no_data,
};

struct Settings {
  bool stats;
  bool force;
};

[[nodiscard]] Settings read_settings();

[[nodiscard]] inline const Settings& settings() {
  static const Settings read = read_settings();
  return read;
}

inline std::array<std::atomic<std::int64_t>, static_cast<int>(Outcome::no_data) + 1> calls_with;

/// Cleared once the settings have been read, unless they ask for counts.
inline std::atomic<bool> may_count = true;

/// Counts a call for which MPI has returned `code`, and returns that.
inline int counted(Outcome outcome, int code) {
  if (settings().stats) ++calls_with[static_cast<int>(code == 0 ? outcome : Outcome::erroneous)];
  return code;
}

void print_stats(int rank);

/// That of a call which goes to MPI because dtpack has thrown `error`.
[[nodiscard]] inline Outcome outcome_of(const Error& error) {
  const ErrorCode code = error.code();
  return code == ErrorCode::invalid_argument || code == ErrorCode::overlap ? Outcome::erroneous
                                                                           : Outcome::unsupported;
}

}  // namespace dtpack::pmpi
