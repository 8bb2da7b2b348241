// Dtypes that dtpack has no arithmetic for, such as datetime64 or float8_e8m0fnu. The library moves
// them as bytes. Each has one Type, by which this layer tells them apart. It all needs the GIL.
#pragma once

#include <string>

#include "dtpack/type.hpp"

namespace dtpack::python {

struct OpaqueDtype {
  Type element;
  std::string name;
  /// Whether a packed buffer has this dtype. That of records and of byte strings is uint8.
  bool packs_as_itself;
};

/// The element that stands for `dtype`: its own, or an equal one that was given earlier.
[[nodiscard]] Type intern_opaque(const OpaqueDtype& dtype);
/// Null unless `intern_opaque` gave this very Type.
[[nodiscard]] const OpaqueDtype* opaque_dtype(const Type& element);
/// The same, but null also unless it `packs_as_itself`.
[[nodiscard]] const OpaqueDtype* packed_opaque_dtype(const Type& element);

/// The framework's name for an opaque dtype, and otherwise the text form.
[[nodiscard]] std::string element_name(const Type& element);

}  // namespace dtpack::python
