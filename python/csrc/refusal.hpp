// What this layer refuses in a collective call. The other ranks are waiting in that call, so they
// are told the cause, and this rank raises the exception that it would have raised alone.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <string>

#include "dtpack/error.hpp"
#include "python/csrc/communicator.hpp"

namespace dtpack::python {

class Refusal {
 public:
  /// What the library is given, and throws back once the other ranks know. It holds nothing of
  /// Python's.
  struct Cause : Error {
    using Error::Error;
  };

  /// Takes the exception that is being handled. One that is no `Exception`, such as
  /// KeyboardInterrupt, is thrown on.
  [[nodiscard]] static Refusal of_current_exception();
  /// For arguments that do not fit a call's signature.
  [[nodiscard]] static Refusal of_signature(const char* call, nb::handle function,
                                            const nb::args& args, const nb::kwargs& kwargs);

  [[nodiscard]] const std::exception_ptr& cause() const { return cause_; }
  [[nodiscard]] ErrorCode code() const { return code_; }
  [[nodiscard]] const std::string& message() const { return message_; }
  [[noreturn]] void raise() const;

  /// Takes this rank's place in the collective. It raises at once where the ranks do not agree
  /// first. Otherwise the request throws the `Cause`.
  [[nodiscard]] Request start(const Communicator& comm, const char* call, bool checked) const;
  /// The same, and then waits and raises.
  [[noreturn]] void raise_on_all_ranks(const Communicator& comm, const char* call,
                                       bool checked) const;
  /// The same before there is a Comm.
  [[noreturn]] void raise_on_all_ranks(Bootstrap& ranks) const;

 private:
  Refusal(nb::handle type, nb::object arguments, const std::string& text);
  explicit Refusal(const Error& error);

  // The exception is made anew each time. One that a Request kept would hold its traceback, and
  // through that the Request. The type is null for one of the library's own errors.
  nb::object type_;
  nb::object arguments_;
  ErrorCode code_ = ErrorCode::invalid_argument;
  std::string message_;
  std::exception_ptr cause_;
};

/// Raises TypeError for anything but a `Comm`, on this rank alone: it has no way to tell the
/// others.
[[nodiscard]] const Communicator& to_communicator(const char* call, nb::handle comm);

/// Adds a second overload to a collective function whose first parameter is `comm`, for what does
/// not fit its signature.
void refuse_misfits(nb::module_& module, const char* name);

}  // namespace dtpack::python
