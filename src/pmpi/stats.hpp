// What became of each call, and the counts that DTPACK_STATS prints.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "dtpack/error.hpp"
#include "pmpi/settings.hpp"

namespace dtpack::pmpi {

/// `handled`, or why the call went to MPI as it was. A call with several buffers has the earliest
/// of their outcomes in this list.
enum class Outcome : std::uint8_t {
  handled,
  erroneous,
  unsupported,
  ambiguous_type,
  mpi_as_fast,
  new_type,
  dense,
  predefined,  ///< Or never committed, which no call that raises no error can tell apart.
  no_data,
  other_call,  ///< Of a function that is never handled.
};

/// That of a call which goes to MPI because dtpack has thrown `error`.
[[nodiscard]] inline Outcome outcome_of(const Error& error) {
  const ErrorCode code = error.code();
  return code == ErrorCode::invalid_argument || code == ErrorCode::overlap ? Outcome::erroneous
                                                                           : Outcome::unsupported;
}

/// The bytes that a call's buffers hold.
struct Traffic {
  Traffic() = default;
  /// Of one buffer that MPI has accepted.
  Traffic(std::int64_t count, MPI_Datatype datatype, bool is_handled = false);

  Traffic operator+(const Traffic& other) const;

  std::int64_t bytes = 0;
  std::int64_t derived_bytes = 0;
  std::int64_t handled_bytes = 0;
};

using CallsByOutcome =
    std::array<std::atomic<std::int64_t>, static_cast<int>(Outcome::other_call) + 1>;
inline CallsByOutcome total_calls;

void count_call(const char* function, Outcome outcome, const Traffic& traffic) noexcept;
/// For each start of a persistent request that `function` has made.
void count_start(const char* function, const Traffic& traffic) noexcept;

/// Counts a call for which MPI has returned `code`, and returns that. `measure` gives its Traffic.
template <class Measure>
int counted(const char* function, Outcome outcome, int code, const Measure& measure) {
  if (!settings().stats) return code;
  const bool is_accepted = code == MPI_SUCCESS && outcome != Outcome::erroneous;
  count_call(function, is_accepted ? outcome : Outcome::erroneous,
             is_accepted ? measure() : Traffic());
  return code;
}

void print_stats(int rank);

}  // namespace dtpack::pmpi
