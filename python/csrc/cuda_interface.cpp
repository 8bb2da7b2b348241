// Borrowing through `__cuda_array_interface__`, for GPU arrays that have no DLPack.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/fail.hpp"
#include "device/runtime.hpp"
#include "device/streams.hpp"
#include "python/csrc/borrowed_array.hpp"
#include "python/csrc/package.hpp"
#include "view/view_access.hpp"

namespace dtpack::python {

void BorrowedArray::borrow_cuda_interface(nb::handle description, Stream stream) {
  const auto shape = nb::cast<std::vector<std::int64_t>>(description.attr("shape"));
  const auto strides = nb::cast<std::vector<std::int64_t>>(description.attr("strides"));
  std::vector<detail::ViewAccess::Dimension> dimensions;
  dimensions.reserve(shape.size());
  for (std::size_t d = 0; d < shape.size(); ++d)
    dimensions.push_back({shape[d], shape[d] == 1 ? 0 : strides[d]});

  // The interface does not name the GPU, and an empty array has no address to ask about.
  void* const data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(description.attr("address")));
  const bool is_empty = std::ranges::count(shape, 0) > 0;
  const device::Location location =
      is_empty ? device::Location{Memory::device} : device::locate(data);
  if (location.memory == Memory::host)
    detail::fail(ErrorCode::wrong_memory, "its __cuda_array_interface__ points to no CUDA memory");
  gpu_ = location.device >= 0 ? location.device : device::current_device();
  const void* const constant = data;
  view_ = detail::ViewAccess::make(
      nb::cast<bool>(description.attr("is_read_only")) ? Pointer(constant) : Pointer(data),
      to_element(description.attr("element")), dimensions,
      {.memory = location.memory, .device = location.memory == Memory::device ? gpu_ : -1});

  // Unlike in DLPack, it is the consumer that orders the two streams.
  const auto producer = nb::cast<std::optional<std::uintptr_t>>(description.attr("stream"));
  if (!producer || reinterpret_cast<CUstream_st*>(*producer) == stream.handle()) return;
  const device::DeviceGuard guard(gpu_);
  device::Event produced;
  produced.record(reinterpret_cast<CUstream_st*>(*producer));
  produced.hold_back(stream);
}

}  // namespace dtpack::python
