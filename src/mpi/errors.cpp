#include "mpi/errors.hpp"

#include <array>
#include <utility>

#include "base/fail.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;

/// The last one of this thread that has replaced a handler, and has yet to put it back.
thread_local const ErrorsReturn* innermost = nullptr;

}  // namespace

std::string error_text(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

int class_of(int code) noexcept {
  int error_class = MPI_SUCCESS;
  if (code != MPI_SUCCESS) MPI_Error_class(code, &error_class);
  return error_class;
}

void fail_in(std::string_view function, int code) {
  fail(ErrorCode::mpi, function, " failed with code ", code, ": ", error_text(code));
}

ErrorsReturn::ErrorsReturn(MPI_Comm communicator) : communicator_(communicator) {
  if (may_have_other_threads()) return;
  if (innermost != nullptr && innermost->communicator_ == communicator) return;
  DTPACK_MPI_CALL(MPI_Comm_get_errhandler, communicator, &replaced_);
  if (replaced_ == MPI_ERRORS_RETURN) {
    MPI_Errhandler_free(&replaced_);
  } else {
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    outer_ = std::exchange(innermost, this);
  }
}

ErrorsReturn::~ErrorsReturn() {
  if (replaced_ == MPI_ERRHANDLER_NULL) return;
  innermost = outer_;
  MPI_Comm_set_errhandler(communicator_, replaced_);
  if (owns_reference_) MPI_Errhandler_free(&replaced_);
}

// A predefined handler lives on without a reference.
void ErrorsReturn::prepare_to_end() noexcept {
  if (replaced_ != MPI_ERRORS_ARE_FATAL || !std::exchange(owns_reference_, false)) return;
  MPI_Errhandler reference = replaced_;
  MPI_Errhandler_free(&reference);
}

bool errors_reach_handler(MPI_Comm communicator) {
  if (!may_have_other_threads()) return false;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  DTPACK_MPI_CALL(MPI_Comm_get_errhandler, communicator, &handler);
  const bool returns = handler == MPI_ERRORS_RETURN;
  MPI_Errhandler_free(&handler);
  return !returns;
}

DatatypeErrorsReturn::DatatypeErrorsReturn() {
  if (!has_world()) return;
  world_.emplace(MPI_COMM_WORLD);
  self_.emplace(MPI_COMM_SELF);
}

}  // namespace dtpack::mpi
