// How a failure that dtpack cannot leave to MPI reaches the program, as an MPI error.
#pragma once

#include <mpi.h>

#include <exception>
#include <new>

#include "dtpack/error.hpp"

namespace dtpack::pmpi {

/// A call of dtpack's own has failed, and MPI has already raised the error.
struct RaisedError : std::exception {
  explicit RaisedError(int its_code) : code(its_code) {}
  int code;
};

inline void require_success(int code) {
  if (code != MPI_SUCCESS) throw RaisedError(code);
}

/// Whether a transfer that has ended with `code` has a status, and may have brought data.
[[nodiscard]] bool has_completed(int code);

/// Raises a failure, such as a lost GPU, as MPI would. @returns the code for the program.
int report(MPI_Comm comm, const std::exception& failure);

/// Raises an error that MPICH would have raised itself, and returns what it would have. `comm` is
/// null if the program has freed it.
int raise_as_mpich(MPI_Comm comm, int code);

/// MPI's code from `work`. None of dtpack's exceptions may reach the program, which need not be
/// C++. Any other comes from the program's own error handler, and goes on to it.
int reporting(MPI_Comm comm, const auto& work) {
  try {
    return work();
  } catch (const RaisedError& raised) {
    return raised.code;
  } catch (const Error& failure) {
    return report(comm, failure);
  } catch (const std::bad_alloc& failure) {
    return report(comm, failure);
  }
}

}  // namespace dtpack::pmpi
