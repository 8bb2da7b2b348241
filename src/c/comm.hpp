// What the C functions of the communication layer share.
#pragma once

#include <chrono>
#include <exception>

#include "c/values.hpp"
#include "comm/refusal.hpp"
#include "dtpack/c/collectives.h"
#include "dtpack/comm.hpp"

struct dtpack_comm {
  dtpack::Comm value;
};

struct dtpack_request {
  dtpack::Request value;
};

struct dtpack_exchange {
  dtpack::Exchange value;
  dtpack::Comm comm;
};

namespace dtpack::c {

inline Route route_of(dtpack_route route) { return enumerator(route, Route::datatype, "route"); }

inline CommOptions comm_options_of(const dtpack_comm_options* given) {
  const dtpack_comm_options options = read_options(given, /*oldest_size=*/16);
  require_unset(options.reserved);
  CommOptions result{.progress_thread = options.progress_thread != 0};
  if (options.cuda_aware != nullptr) result.cuda_aware = *options.cuda_aware != 0;
  if (options.agree != nullptr) result.agree = *options.agree != 0;
  if (options.shared_memory != nullptr) result.shared_memory = *options.shared_memory != 0;
  return result;
}

inline CollectiveOptions collective_options_of(const dtpack_collective_options* given) {
  const dtpack_collective_options options = read_options(given, /*oldest_size=*/24);
  require_unset(options.reserved);
  return {.stream = stream_of(options.stream), .checked = options.checked != 0};
}

inline WaitOptions wait_options_of(const dtpack_wait_options* given) {
  const dtpack_wait_options options = read_options(given, /*oldest_size=*/24);
  WaitOptions result{.stream = stream_of(options.stream)};
  if (options.timeout != nullptr) result.timeout = std::chrono::duration<double>(*options.timeout);
  return result;
}

/// It is read as it stands, because it must hold even if the other options are refused.
template <class Options>
bool asks_for_checks(const Options* options) {
  return options != nullptr && options->checked != 0;
}

/// Checks the arguments of a collective `call`. If `check` fails, the other
/// ranks are waiting in that call's agreement, and are told the cause there. Otherwise nothing is
/// sent, so that they may be C++ or Python. A call that does not always agree gives its `checked`.
template <class Check>
void check_for_all_ranks(const Comm& comm, const char* call, const char* function,
                         const Check& check, bool checked = true) {
  if (const std::exception_ptr cause = failure_of(function, check)) {
    detail::refuse_collective(comm, call, cause, checked).wait();
  }
}

}  // namespace dtpack::c
