// What the extension's files share, and what they take from the package's Python modules.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "dtpack/memory.hpp"
#include "dtpack/op.hpp"
#include "dtpack/type.hpp"

namespace dtpack::python {

namespace nb = nanobind;

struct Package {
  // From `_dtypes`.
  nb::handle as_type, element_of;
  // From `_frameworks`.
  nb::handle export_array, is_tensor_class, numpy_numbers, is_mutable, choose_stream,
      current_stream, begins_on_cpu, stream_owner, allocate_beside, empty_like;
  // From `_ops`.
  nb::handle op_name;
  // From `_views`.
  nb::handle indexed_class, view_class;
  // From `_unwinding`.
  nb::handle is_leaving_handler;
  /// The module `_libraries`.
  nb::handle libraries;
};
const Package& package();

/// A `Type`, its text form, or a framework's dtype.
Type to_type(nb::handle type);
inline std::optional<Type> to_wire_type(nb::handle dtype) {
  return dtype.is_none() ? std::nullopt : std::optional(to_type(dtype));
}
/// `given`, or else the current stream of the framework of `array`, or else the default one.
Stream to_stream(nb::handle given, nb::handle array = nb::none());
/// A name, or a `torch.distributed.ReduceOp`. For an unknown name, the error lists the ops from
/// `first_valid` on.
Op to_op(const char* call, nb::handle op, Op first_valid = Op::replace);

/// For where an exception would do harm: a transfer has begun, or other ranks wait for this one.
/// Python reports it as it does one in `__del__`, but Ctrl-C is put off to its next chance.
template <class Work>
void without_raising(nb::handle subject, const Work& work) noexcept {
  try {
    work();
  } catch (nb::python_error& error) {
    error.matches(PyExc_KeyboardInterrupt) ? PyErr_SetInterrupt()
                                           : error.discard_as_unraisable(subject);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    PyErr_WriteUnraisable(subject.ptr());
  }
}

void bind_types(nb::module_& module);
void bind_inspection(nb::module_& module, nb::class_<Type>& type);
void bind_moves(nb::module_& module);
void bind_explanation(nb::module_& module);
void bind_comm(nb::module_& module);
void bind_dispatch(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_files(nb::module_& module);

}  // namespace dtpack::python
