// Operations in flight, and the many ways to complete them.
#pragma once

#include <vector>

#include "buffer.hpp"

namespace dtpack::differential {

enum class Form { blocking, nonblocking, persistent };

[[nodiscard]] inline Form random_form(Random& random) {
  return random.pick({Form::blocking, Form::nonblocking, Form::persistent});
}

struct Operation {
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() { free_request(); }

  /// Unless it is null.
  void free_request();

  MPI_Request request = MPI_REQUEST_NULL;
  Buffer* written = nullptr;  ///< What it receives into, if anything.
  Buffer* read = nullptr;     ///< What it sends from, if anything.
  bool has_status = false;    ///< Only a receive's status means anything.
  bool is_persistent_collective = false;
  bool may_fail = false;
};

/// Starts persistent requests, singly or together.
void start(Round& round, const std::vector<Operation*>& operations);

/// Completes them all by one of the wait and test calls.
///
/// As soon as one is reported complete, its data is hashed and its buffers are overwritten, which
/// shows data that is moved too late or twice. The notes follow in the order of `operations`, since
/// the order of completion varies from run to run.
void complete(Round& round, const std::vector<Operation*>& operations);

}  // namespace dtpack::differential
