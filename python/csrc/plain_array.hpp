// The commonest arguments, read without running any Python code: a `numpy.ndarray` of numbers, and
// an ordinary PyTorch tensor on the CPU. The buffer protocol or a DLPack capsule costs several
// times as much as a small move. Whatever is not recognised here takes those, and is refused there
// if it must be. It all needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <span>

#include "view/view_access.hpp"

namespace dtpack::python {

namespace nb = nanobind;

/// It points into its owner, so it is good only until Python code runs or the GIL is released.
struct PlainArray {
  static constexpr std::size_t max_rank = detail::ViewAccess::inline_rank;

  Pointer data = nullptr;
  std::span<const std::int64_t> shape;
  const std::int64_t* strides = nullptr;
  std::int64_t stride_unit_bytes = 1;  ///< For PyTorch it is the element's size.
  std::uintptr_t storage_address = 0;  ///< From `read_plain`, for a tensor with data.
  Basic type = Basic::byte;
  bool is_tensor = false;

  [[nodiscard]] View view() const {
    // NOLINTNEXTLINE(*-member-init): written before they are read
    std::array<detail::ViewAccess::Dimension, max_rank> dimensions;
    // Frameworks leave any value in a stride that no element uses.
    for (std::size_t d = 0; d < shape.size(); ++d)
      dimensions[d] = {shape[d], shape[d] == 1 ? 0 : strides[d] * stride_unit_bytes};
    return detail::ViewAccess::make(data, type, std::span(dimensions).first(shape.size()),
                                    {.memory = Memory::host});
  }
  /// By this, `emplace` makes the view in its place.
  explicit operator View() const { return view(); }
};

/// Says whether the object is plain, and then fills in `array`; to copy a result would take as long
/// as to find it. A tensor is plain only if its storage holds all of it, and its memory its values.
[[nodiscard]] bool read_plain(nb::handle object, PlainArray& array);
/// The same without those two tests, for a caller that touches no memory.
[[nodiscard]] bool read_layout(nb::handle object, PlainArray& array);

/// Whether its class is one of PyTorch's own, and `read_plain` knows that class.
[[nodiscard]] bool has_plain_tensor_class(nb::handle object);

/// A new flat array of the framework and dtype of a plain one.
[[nodiscard]] nb::object allocate_like(nb::handle plain_array, std::int64_t elements);

/// The array that owns the memory of a NumPy array, or else the last array on the way there.
[[nodiscard]] nb::object root_of(nb::handle numpy_array);

[[nodiscard]] bool is_ndarray_class(const PyTypeObject* type);
/// Of any subclass too.
[[nodiscard]] bool is_numpy_array(nb::handle object);

// No framework is imported for its own sake. So `read_plain` knows none until one of its arrays has
// come the general way, which calls these.

void introduce_numpy(nb::handle ndarray);
void introduce_torch(nb::handle tensor);

}  // namespace dtpack::python
