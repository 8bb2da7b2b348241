// dtpack._core. It calls neither MPI nor NCCL, so it loads without them.
#include <nanobind/stl/string.h>

#include <string>

#include "dtpack/comm.hpp"
#include "dtpack/error.hpp"
#include "python/package.hpp"
#include "type/fail.hpp"
#include "type/names.hpp"

namespace dtpack::python {
namespace {

/// What is wrong with an argument is a built-in exception, and what failed is a `dtpack.Error`.
PyObject* exception_for(ErrorCode code, PyObject* failure) {
  switch (code) {
    case ErrorCode::overflow:
      return PyExc_OverflowError;
    case ErrorCode::out_of_memory:
      return PyExc_MemoryError;
    case ErrorCode::capture:
    case ErrorCode::cuda:
    case ErrorCode::mpi:
    case ErrorCode::nccl:
    case ErrorCode::io:
      return failure;
    default:
      return PyExc_ValueError;
  }
}

void bind_errors(nb::module_& module) {
  PyObject* const failure = PyErr_NewExceptionWithDoc(
      "dtpack.Error", "A failure in CUDA, MPI or NCCL, or the lack of one.", PyExc_RuntimeError,
      nullptr);
  module.attr("Error") = nb::handle(failure);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* payload) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetString(exception_for(error.code(), static_cast<PyObject*>(payload)),
                          error.what());
        }
      },
      failure);
}

/// The MPI whose header this was compiled with, spelled as its library's version text begins.
std::string mpi_library() {
#if defined(OMPI_MAJOR_VERSION)
  return "Open MPI v" + std::to_string(OMPI_MAJOR_VERSION);
#elif defined(MPICH_VERSION)
  return "MPICH " MPICH_VERSION;
#else
  return "another MPI";
#endif
}

void bind_build(nb::module_& module) {
  nb::list features;
  for (const auto& [name, is_built] : {std::pair{"cuda", DTPACK_WITH_CUDA},
                                       {"mpi", DTPACK_WITH_MPI},
                                       {"nccl", DTPACK_WITH_NCCL}}) {
    if (is_built != 0) features.append(name);
  }
  module.attr("features") = nb::steal(PyFrozenSet_New(features.ptr()));
  module.attr("mpi_library") = mpi_library();
  module.attr("__version__") =
      nb::str("{}.{}.{}").format(DTPACK_VERSION_MAJOR, DTPACK_VERSION_MINOR, DTPACK_VERSION_PATCH);
  module.def("device_count", &device_count,
             "The number of usable GPUs: 0 without a driver, or in a build without CUDA.");
  module.attr("any_source") = any_source;
  module.attr("any_tag") = any_tag;
  module.attr("no_peer") = no_peer;
}

void bind_communication(nb::module_& module) {
#if DTPACK_WITH_MPI || DTPACK_WITH_NCCL
  bind_comm(module);
  bind_exchange(module);
#else
  for (const char* name : {"Comm", "Exchange", "Request", "Status"}) {
    module.def(name, [name](const nb::args&, const nb::kwargs&) {
      detail::fail(ErrorCode::mpi, name, ": dtpack was built without MPI and NCCL");
    });
  }
#endif
}

Package import_package() {
  const auto find = [](const char* module, const char* name) {
    return nb::getattr(nb::module_::import_(module), name).release();
  };
  return {find("dtpack._dtypes", "as_type"),
          find("dtpack._dtypes", "element_of"),
          find("dtpack._frameworks", "export"),
          find("dtpack._frameworks", "plain_tensor_api"),
          find("dtpack._frameworks", "is_mutable"),
          find("dtpack._frameworks", "choose_stream"),
          find("dtpack._frameworks", "stream_owner"),
          find("dtpack._frameworks", "allocate_beside"),
          find("dtpack._views", "Indexed"),
          find("dtpack._views", "View"),
          nb::module_::import_("dtpack._libraries").release()};
}

}  // namespace

const Package& package() {
  // Those modules import this one, so they are looked up at first use. The GIL is the lock.
  static constinit std::optional<Package> found;
  if (!found) found = import_package();
  return *found;
}

Op to_op(std::string_view text) {
  if (text == "replace") return Op::replace;
  const std::string wanted = detail::lower_case(text);
  constexpr int op_count = static_cast<int>(Op::avg) + 1;
  for (int op = 0; op < op_count; ++op) {
    if (name(static_cast<Op>(op)) == wanted) return static_cast<Op>(op);
  }
  std::string known;
  for (int op = 0; op < op_count; ++op) known.append(" ").append(name(static_cast<Op>(op)));
  detail::fail(ErrorCode::invalid_argument, "op is '", text, "'; it must be one of:", known);
}

}  // namespace dtpack::python

NB_MODULE(_core, module) {
  using namespace dtpack::python;
  nb::set_leak_warnings(false);  // A library prints nothing.
  // Classes take their module from this name, and pickles store it.
  module.attr("__name__") = "dtpack";
  bind_errors(module);
  bind_build(module);
  bind_types(module);
  bind_moves(module);
  bind_communication(module);
  module.attr("__name__") = "dtpack._core";
}
