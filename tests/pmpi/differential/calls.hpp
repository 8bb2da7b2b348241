// Calls to MPI that go into the transcript, and that can take their large-count form.
#pragma once

#include <mpi.h>

#include <vector>

#include "transcript.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/// Notes the name of `function`, calls it, notes any error, and gives its code.
#define NOTED(function, ...) (note(#function), note_failure(function(__VA_ARGS__)))

/// The same, in the form with `_c` if `large` is true and this MPI has it.
#if MPI_VERSION >= 4
#define NOTED_LARGE(large, function, ...) \
  ((large) ? NOTED(function##_c, __VA_ARGS__) : NOTED(function, __VA_ARGS__))
#else
#define NOTED_LARGE(large, function, ...) (static_cast<void>(large), NOTED(function, __VA_ARGS__))
#endif

namespace dtpack::differential {

#ifdef OPEN_MPI
constexpr int open_mpi_version = OMPI_MAJOR_VERSION;
#else
constexpr int open_mpi_version = 0;
#endif
constexpr bool is_open_mpi = open_mpi_version != 0;
constexpr bool is_mpich = !is_open_mpi;

/// Counts or displacements, as an array of whichever integer a call takes. It is null if empty.
class Numbers {
 public:
  void push_back(MPI_Aint number) {
    narrow_.push_back(static_cast<int>(number));
    wide_.push_back(number);
    widest_.push_back(number);
  }
  operator const int*() const { return narrow_.data(); }
  operator const long*() const { return wide_.data(); }
  operator const long long*() const { return widest_.data(); }

 private:
  std::vector<int> narrow_;
  std::vector<long> wide_;
  std::vector<long long> widest_;
};

}  // namespace dtpack::differential
