// How a failure inside MPI becomes an Error.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>
#include <string_view>

#include "mpi/lifetime.hpp"

namespace dtpack::mpi {

[[nodiscard]] std::string error_text(int code);
[[nodiscard]] int class_of(int code) noexcept;
[[noreturn]] void fail_in(std::string_view function, int code);

inline void check(std::string_view function, int code) {
  if (code != MPI_SUCCESS) fail_in(function, code);
}

/// Calls an MPI function, and throws with its name if it fails.
#define DTPACK_MPI_CALL(function, ...) ::dtpack::mpi::check(#function, function(__VA_ARGS__))

/// While one lives, the communicator's errors come back as codes. They may nest, and an inner
/// one for the same communicator costs nothing.
///
/// If other threads may be inside MPI it does nothing, since they would see the change. Errors then
/// go to the program's handler, so a caller must rule out beforehand all that it can.
class ErrorsReturn {
 public:
  explicit ErrorsReturn(MPI_Comm communicator);
  ErrorsReturn(const ErrorsReturn&) = delete;
  ErrorsReturn& operator=(const ErrorsReturn&) = delete;
  ~ErrorsReturn();

  /// Does now what it can of the destructor's work, for a caller that is about to wait anyway.
  void prepare_to_end() noexcept;

 private:
  MPI_Comm communicator_;
  const ErrorsReturn* outer_ = nullptr;
  MPI_Errhandler replaced_ = MPI_ERRHANDLER_NULL;
  bool owns_reference_ = true;
};

/// Whether an error would reach the program's handler in spite of an ErrorsReturn.
[[nodiscard]] bool errors_reach_handler(MPI_Comm communicator);

/// ErrorsReturn for datatype calls. MPI 3 raises their errors on the world, and MPI 4 on self.
class DatatypeErrorsReturn {
 public:
  DatatypeErrorsReturn();

 private:
  std::optional<ErrorsReturn> world_;
  std::optional<ErrorsReturn> self_;
};

}  // namespace dtpack::mpi
