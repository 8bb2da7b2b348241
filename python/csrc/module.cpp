// dtpack._core. It calls neither MPI nor NCCL, so it loads without them.
#include <nanobind/stl/string.h>

#include <string>

#include "base/fail.hpp"
#include "dtpack/comm.hpp"
#include "dtpack/error.hpp"
#include "python/csrc/package.hpp"
#include "type/text/names.hpp"

namespace dtpack::python {
namespace {

/// The `code` of a `dtpack.Error`, which is for what failed. Null if an argument is at fault.
const char* name_of_failure(ErrorCode code) {
  switch (code) {
    case ErrorCode::capture:
      return "capture";
    case ErrorCode::cuda:
      return "cuda";
    case ErrorCode::mpi:
      return "mpi";
    case ErrorCode::nccl:
      return "nccl";
    case ErrorCode::io:
      return "io";
    case ErrorCode::timeout:
      return "timeout";
    case ErrorCode::aborted:
      return "aborted";
    default:
      return nullptr;
  }
}

void set_python_error(const Error& error, nb::handle error_module) {
  if (const char* code = name_of_failure(error.code())) {
    const nb::object failure_class =
        error_module.attr(error.code() == ErrorCode::timeout ? "TimeoutError" : "Error");
    PyErr_SetObject(failure_class.ptr(), failure_class(error.what(), code).ptr());
    return;
  }
  PyErr_SetString(error.code() == ErrorCode::overflow        ? PyExc_OverflowError
                  : error.code() == ErrorCode::out_of_memory ? PyExc_MemoryError
                                                             : PyExc_ValueError,
                  error.what());
}

void translate_errors() {
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_module) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          set_python_error(error, static_cast<PyObject*>(error_module));
        }
      },
      nb::module_::import_("dtpack._error").release().ptr());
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

/// torch.compile does not know that nanobind's methods bind, and would call them without `self`.
/// It does know Python's own wrapper of a method.
void wrap_methods(const nb::module_& module) {
  for (const nb::handle owner : nb::cast<nb::dict>(module.attr("__dict__")).values()) {
    if (!owner.is_type() || !nb::type_check(owner)) continue;
    for (const nb::handle item : nb::list(owner.attr("__dict__").attr("items")())) {
      const nb::object name = item[0];
      const nb::object member = item[1];
      const bool is_method = std::string_view(nb::inst_name(member).c_str()).ends_with("nb_method");
      if (is_method && !nb::cast<std::string>(name).starts_with('_'))
        nb::setattr(owner, name, nb::steal(PyInstanceMethod_New(member.ptr())));
    }
  }
}

Package import_package() {
  const auto find = [](const char* module, const char* name) {
    return nb::getattr(nb::module_::import_(module), name).release();
  };
  return {find("dtpack._dtypes", "as_type"),
          find("dtpack._dtypes", "element_of"),
          find("dtpack._frameworks", "export"),
          find("dtpack._frameworks", "is_tensor_class"),
          find("dtpack._frameworks", "numpy_numbers"),
          find("dtpack._frameworks", "is_mutable"),
          find("dtpack._frameworks", "choose_stream"),
          find("dtpack._frameworks", "current_stream"),
          find("dtpack._frameworks", "begins_on_cpu"),
          find("dtpack._frameworks", "stream_owner"),
          find("dtpack._frameworks", "allocate_beside"),
          find("dtpack._frameworks", "empty_like"),
          find("dtpack._ops", "op_name"),
          find("dtpack._views", "Indexed"),
          find("dtpack._views", "View"),
          find("dtpack._unwinding", "is_leaving_handler"),
          nb::module_::import_("dtpack._libraries").release()};
}

}  // namespace

const Package& package() {
  // Those modules import this one, so they are looked up at first use. The GIL is the lock.
  static constinit std::optional<Package> found;
  if (!found) found = import_package();
  return *found;
}

Stream to_stream(nb::handle given, nb::handle array) {
  const nb::object handle = package().choose_stream(given, array);
  return reinterpret_cast<CUstream_st*>(nb::cast<std::uintptr_t>(handle));
}

Op to_op(const char* call, nb::handle op, Op first_valid) {
  const nb::object op_name =
      PyUnicode_Check(op.ptr()) ? nb::borrow(op) : package().op_name(op, call);
  Py_ssize_t length = 0;
  const char* const characters = PyUnicode_AsUTF8AndSize(op_name.ptr(), &length);
  if (characters == nullptr) throw nb::python_error();
  const std::string_view text(characters, length);
  if (text == "replace") return Op::replace;
  if (text == "sum") return Op::sum;
  const std::string wanted = detail::lower_case(text);
  constexpr int op_count = static_cast<int>(Op::avg) + 1;
  for (int each = 0; each < op_count; ++each) {
    if (name(static_cast<Op>(each)) == wanted) return static_cast<Op>(each);
  }
  std::string known;
  for (int each = static_cast<int>(first_valid); each < op_count; ++each)
    known.append(" ").append(name(static_cast<Op>(each)));
  detail::fail(ErrorCode::invalid_argument, call, ": op is '", text,
               "'; it must be one of:", known);
}

}  // namespace dtpack::python

NB_MODULE(_core, module) {
  using namespace dtpack::python;
  nb::set_leak_warnings(false);  // A library prints nothing.
  // Classes take their module from this name, and pickles store it.
  module.attr("__name__") = "dtpack";
  translate_errors();
  bind_build(module);
  bind_types(module);
  bind_moves(module);
  bind_explanation(module);
  bind_comm(module);
  bind_dispatch(module);
  bind_exchange(module);
  bind_files(module);
  wrap_methods(module);
  module.attr("__name__") = "dtpack._core";
}
