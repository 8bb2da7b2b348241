// Borrowing through DLPack.
#include "dtpack/dlpack.hpp"

#include <utility>

#include "base/fail.hpp"
#include "device/runtime.hpp"
#include "dtpack/constructors.hpp"
#include "python/csrc/borrowed_array.hpp"
#include "python/csrc/opaque_dtypes.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/torch_tensor.hpp"
#include "view/view_access.hpp"

namespace dtpack::python {

/// DLPack 1's `DLManagedTensorVersioned`, which older headers lack.
struct VersionedTensor {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t is_a_copy = 2;

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor tensor;
};

namespace {

using detail::fail;
using detail::ViewAccess;

/// It remembers the last class.
bool is_tensor_class(nb::handle type) {
  static constinit PyObject* last_type = nullptr;
  static constinit bool last_answer = false;
  if (type.ptr() == last_type) return last_answer;
  const bool answer = nb::cast<bool>(package().is_tensor_class(type));
  const nb::object previous = nb::steal(std::exchange(last_type, type.inc_ref().ptr()));
  return last_answer = answer;
}

/// The name of a narrow float that dtpack has no arithmetic for, if its elements are one byte each.
/// These are DLPack's numbers, since its older headers lack the names.
const char* opaque_name(DLDataType type) {
  if (type.bits * type.lanes != 8) return nullptr;
  switch (type.code) {
    case 7:
      return "float8_e3m4";
    case 8:
      return "float8_e4m3";
    case 9:
      return "float8_e4m3b11fnuz";
    case 11:
      return "float8_e4m3fnuz";
    case 13:
      return "float8_e5m2fnuz";
    case 14:
      return "float8_e8m0fnu";
    case 17:
      return type.lanes == 2 ? "float4_e2m1fn_x2" : "float4_e2m1fn";
    default:
      return nullptr;
  }
}

View view_of(DLTensor described) {
  const char* const name = opaque_name(described.dtype);
  if (name == nullptr) return tensor(described);
  described.dtype = {kDLUInt, 8, 1};
  const View bytes = tensor(described);
  return ViewAccess::make(const_cast<void*>(bytes.data()),
                          intern_opaque({contiguous(1, Basic::byte), name, true}),
                          ViewAccess::dimensions(bytes),
                          {.memory = bytes.memory(), .device = ViewAccess::location(bytes).device});
}

template <class Tensor>
Tensor* consume(nb::handle capsule, const char* name, const char* used_name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  auto* const tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule.ptr(), name));
  PyCapsule_SetName(capsule.ptr(), used_name);
  return tensor;
}

template <class Tensor>
void call_deleter(Tensor* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

}  // namespace

bool BorrowedArray::detect_torch() {
  return is_torch_ = has_plain_tensor_class(owner_) || is_tensor_class(owner_.type());
}

void BorrowedArray::borrow_capsule(nb::handle capsule) {
  versioned_ = consume<VersionedTensor>(capsule, "dltensor_versioned", "used_dltensor_versioned");
  unversioned_ = consume<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
  if (versioned_ == nullptr && unversioned_ == nullptr)
    fail(ErrorCode::wrong_memory, "its __dlpack__ returned no unused DLPack capsule");
  if (versioned_ != nullptr && versioned_->major != 1)
    fail(ErrorCode::wrong_memory, "it speaks DLPack ", versioned_->major, ", and dtpack 1");
  view_tensor();
}

void BorrowedArray::view_tensor() {
  tensor_ = versioned_ != nullptr ? &versioned_->tensor : &unversioned_->dl_tensor;
  DLTensor described = *tensor_;
  DLDevice& device = described.device;
  // A framework's pinned tensor is a CPU tensor, so work on it must not be left on a stream.
  if (device.device_type == kDLCUDAHost) device = {kDLCPU, 0};
  // DLPack gives all managed memory the id 0.
  if (device.device_type == kDLCUDAManaged) device.device_id = device::current_device();
  if (device.device_type != kDLCPU) gpu_ = device.device_id;
  view_ = view_of(described);
  if (is_torch_ && view_->size() > 0) {
    const auto span = ViewAccess::end_address(*view_) - ViewAccess::address(*view_, 0);
    storage_ = checked_storage(owner_, ViewAccess::element(*view_).size(),
                               static_cast<std::int64_t>(span));
  }

  if (access_ == BorrowMode::read) return;
  constexpr std::uint64_t unwritable = VersionedTensor::read_only | VersionedTensor::is_a_copy;
  const bool is_writable = versioned_ != nullptr ? (versioned_->flags & unwritable) == 0
                                                 : nb::cast<bool>(package().is_mutable(owner_));
  if (!is_writable) view_ = ViewAccess::rebase(*view_, view_->data());
}

void BorrowedArray::return_tensor() noexcept {
  call_deleter(std::exchange(unversioned_, nullptr));
  call_deleter(std::exchange(versioned_, nullptr));
}

}  // namespace dtpack::python
