#include "python/csrc/refusal.hpp"

#include <new>

#include "comm/collectives/host_collectives.hpp"
#include "comm/refusal.hpp"

namespace dtpack::python {

Refusal::Refusal(nb::handle type, nb::object arguments, const std::string& text)
    : type_(nb::borrow(type)), arguments_(std::move(arguments)), message_(text) {
  const auto is = [&](PyObject* kind) {
    return PyErr_GivenExceptionMatches(type.ptr(), kind) != 0;
  };
  code_ = is(PyExc_MemoryError)     ? ErrorCode::out_of_memory
          : is(PyExc_OverflowError) ? ErrorCode::overflow
                                    : ErrorCode::invalid_argument;
  cause_ = std::make_exception_ptr(Cause(code_, text));
}

Refusal::Refusal(const Error& error)
    : code_(error.code()),
      message_(error.what()),
      cause_(std::make_exception_ptr(Cause(error.code(), error.what()))) {}

Refusal Refusal::of_current_exception() {
  try {
    throw;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    // The other ranks raise one of these three themselves, so only another type needs naming.
    const nb::handle type = error.type();
    const bool is_raised_on_all =
        type.is(PyExc_ValueError) || type.is(PyExc_MemoryError) || type.is(PyExc_OverflowError);
    const nb::str text =
        nb::str(is_raised_on_all ? "{1}" : "{0}: {1}").format(type.attr("__name__"), error.value());
    return {error.type(), error.value().attr("args"), text.c_str()};
  } catch (const Error& error) {
    return Refusal(error);
  } catch (const std::bad_alloc&) {
    return Refusal(Error(ErrorCode::out_of_memory, "no memory is left for the arguments"));
  } catch (const std::exception& error) {
    return Refusal(Error(ErrorCode::invalid_argument, error.what()));
  }
}

Refusal Refusal::of_signature(const char* call, nb::handle function, const nb::args& args,
                              const nb::kwargs& kwargs) {
  const nb::object signature = nb::str(function.attr("__doc__")).attr("partition")("\n")[0];
  const nb::object describe = nb::module_::import_("dtpack._signatures").attr("describe_misfit");
  const nb::str text =
      nb::str("{}: {}").format(call, describe(signature, args.size(), kwargs.keys()));
  return {PyExc_TypeError, nb::make_tuple(nb::str("{}\n  {}").format(text, signature)),
          std::string("TypeError: ") + text.c_str()};
}

void Refusal::raise() const {
  if (!type_.is_valid()) std::rethrow_exception(cause_);
  PyErr_SetObject(type_.ptr(), arguments_.ptr());
  throw nb::python_error();
}

Request Refusal::start(const Communicator& comm, const char* call, bool checked) const {
  const Comm& library_comm = comm.get();
  try {
    return run_interruptibly(
        [&] { return detail::refuse_collective(library_comm, call, cause_, checked); });
  } catch (const Cause&) {
    raise();
  }
}

void Refusal::raise_on_all_ranks(const Communicator& comm, const char* call, bool checked) const {
  Request request = start(comm, call, checked);
  try {
    run_interruptibly([&] { request.wait(); });
  } catch (const Cause&) {  // NOLINT(*-empty-catch): it is raised below, as Python's own.
  }
  raise();
}

void Refusal::raise_on_all_ranks(Bootstrap& ranks) const {
  try {
    detail::throw_on_all_ranks(ranks, [&] { std::rethrow_exception(cause_); });
  } catch (const Cause&) {  // NOLINT(*-empty-catch): it is raised below, as Python's own.
  }
  raise();
}

const Communicator& to_communicator(const char* call, nb::handle comm) {
  if (nb::isinstance<Communicator>(comm)) return nb::cast<const Communicator&>(comm);
  const nb::str text =
      nb::str(
          "{}: comm must be a dtpack.Comm, not {}; make one with "
          "dtpack.Comm(mpi4py_communicator) or dtpack.Comm.from_torch(group){}")
          .format(call, nb::inst_name(comm),
                  nb::hasattr(comm, "placements") ? ". For a DTensor, use dtpack.torch.redistribute"
                                                  : "");
  throw nb::type_error(text.c_str());
}

void refuse_misfits(nb::module_& module, const char* name) {
  using namespace nb::literals;
  module.def(
      name,
      [name](nb::handle given_comm, const nb::args& args, const nb::kwargs& kwargs) {
        const Communicator& comm = to_communicator(name, given_comm).for_set_up(name, args, kwargs);
        const nb::object function = nb::module_::import_("dtpack._core").attr(name);
        Refusal::of_signature(name, function, args, kwargs).raise_on_all_ranks(comm, name, true);
      },
      "comm"_a.none(), "args"_a, "kwargs"_a,
      "Raises TypeError, and makes the other ranks raise too.");
}

}  // namespace dtpack::python
