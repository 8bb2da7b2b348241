// Borrowing through the buffer protocol, and describing what was borrowed.
#include "python/csrc/borrowed_array.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "base/fail.hpp"
#include "python/csrc/opaque_dtypes.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/torch_tensor.hpp"
#include "view/view_access.hpp"

namespace dtpack::python {

namespace {

using detail::fail;
using detail::ViewAccess;

/// The one of `types` that has `size` bytes, where the first has `smallest` and each next twice
/// that.
std::optional<Basic> of_size(Py_ssize_t size, Py_ssize_t smallest,
                             std::initializer_list<Basic> types) {
  for (const Basic type : types) {
    if (size == smallest) return type;
    smallest *= 2;
  }
  return std::nullopt;
}

/// The type of a format in the `struct` module's notation, if it is one number in native order.
std::optional<Basic> number_type(std::string_view format, Py_ssize_t size) {
  using enum Basic;
  constexpr char native = std::endian::native == std::endian::little ? '<' : '>';
  if (format.empty()) return std::nullopt;
  if (format[0] == '@' || format[0] == '=' || format[0] == '^' || format[0] == native)
    format.remove_prefix(1);
  if (format == "Zg") return complex_long_double;
  if (format == "Ze" || format == "Zf" || format == "Zd" || format == "F" || format == "D")
    return of_size(size, 4, {complex32, complex64, complex128});
  switch (format.size() == 1 ? format[0] : '\0') {
    case 'e':
    case 'f':
    case 'd':
      return of_size(size, 2, {float16, float32, float64});
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q':
    case 'n':
      return of_size(size, 1, {int8, int16, int32, int64});
    case 'B':
    case 'H':
    case 'I':
    case 'L':
    case 'Q':
    case 'N':
      return of_size(size, 1, {uint8, uint16, uint32, uint64});
    case 'g':
      return long_double;
    case '?':
      return boolean;
    case 'c':
      return character;
    default:
      return std::nullopt;
  }
}

View view_of(const Py_buffer& buffer, Type element) {
  // NOLINTNEXTLINE(*-member-init): only the first `ndim` are read.
  std::array<ViewAccess::Dimension, PyBUF_MAX_NDIM> dimensions;
  if (buffer.ndim > PyBUF_MAX_NDIM) fail(ErrorCode::limit, "it has too many dimensions");
  // ctypes gives no strides, whatever is asked for.
  std::int64_t compact_stride = buffer.itemsize;
  for (int d = buffer.ndim; d-- > 0;) {
    const std::int64_t stride = buffer.strides != nullptr ? buffer.strides[d] : compact_stride;
    dimensions[d] = {buffer.shape[d], buffer.shape[d] == 1 ? 0 : stride};
    compact_stride *= buffer.shape[d];
  }
  const void* const constant = buffer.buf;
  const Pointer data = buffer.readonly != 0 ? Pointer(constant) : Pointer(buffer.buf);
  return ViewAccess::make(data, std::move(element), std::span(dimensions).first(buffer.ndim),
                          {.memory = Memory::host});
}

template <class Integer>
std::string tuple_text(const Integer* values, int count) {
  if (values == nullptr && count > 0) return "None";
  std::string text = "(";
  for (int i = 0; i < count; ++i) text += (i > 0 ? ", " : "") + std::to_string(values[i]);
  return text + (count == 1 ? ",)" : ")");
}

}  // namespace

Type to_element(nb::handle element) {
  if (nb::isinstance<Type>(element)) return nb::cast<Type>(element);
  return intern_opaque({nb::cast<Type>(element.attr("element")),
                        nb::cast<std::string>(element.attr("name")),
                        nb::cast<bool>(element.attr("packs_as_itself"))});
}

std::string ArgumentName::to_string() const {
  std::string name = text;
  if (key.is_valid()) name.append("[").append(nb::repr(key).c_str()).append("]");
  return index < 0 ? name : name + '[' + std::to_string(index) + ']';
}

BorrowedArray::BorrowedArray(ArgumentName name, BorrowMode access, nb::handle owner) noexcept
    : name_(name), name_key_(nb::borrow(name.key)), access_(access), owner_(nb::borrow(owner)) {}

BorrowedArray::~BorrowedArray() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
  return_tensor();
}

bool BorrowedArray::borrow_plain() {
  PlainArray array;
  if (!read_plain(owner_, array)) return false;
  view_.emplace(array);
  std::copy_n(array.strides, array.shape.size(), plain_strides_.begin());
  is_plain_ = true;
  is_torch_ = array.is_tensor;
  if (is_torch_) keep_storage(array);
  return true;
}

bool BorrowedArray::borrow_again() {
  if (!is_plain_ || !is_wholly_used_) return false;
  PlainArray array;
  if (!read_plain(owner_, array) || array.data.address() != view().data() ||
      array.data.writable() != view().writable() ||
      array.type != detail::TypeAccess::basic(ViewAccess::element(view())))
    return false;
  const auto dimensions = ViewAccess::dimensions(view());
  if (array.shape.size() != dimensions.size()) return false;
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    if (array.shape[d] != dimensions[d].count || array.strides[d] != plain_strides_[d])
      return false;
  }
  // Another storage may stand for the same memory by now.
  if (is_torch_) keep_storage(array);
  return true;
}

void BorrowedArray::keep_storage(const PlainArray& array) {
  if (array.storage_address == 0) return;
  storage_ = storage_of(owner_);
  storage_address_ = array.storage_address;
}

bool BorrowedArray::borrow_buffer() {
  if (PyObject_CheckBuffer(owner_.ptr()) == 0) return false;
  if (is_ndarray_class(Py_TYPE(owner_.ptr()))) {
    introduce_numpy(owner_);
  } else {
    // CuPy lends memory that the CPU reaches as a buffer too, which would pass over its stream.
    static PyObject* const cuda_interface = PyUnicode_InternFromString("__cuda_array_interface__");
    if (PyObject_HasAttr(owner_.ptr(), cuda_interface) != 0) return false;
    // It asks the class, since a record array may have a field of that name.
    if (is_numpy_array(owner_) && nb::hasattr(owner_.type(), "mask"))
      fail(ErrorCode::wrong_memory,
           "it has a mask, which would be lost; pass its data or its mask");
  }
  std::optional<Basic> number;
  if (PyObject_GetBuffer(owner_.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    number = number_type(buffer_.format != nullptr ? buffer_.format : "B", buffer_.itemsize);
  } else {
    // NumPy has no format for some dtypes, such as bfloat16, but lends their memory without one.
    PyErr_Clear();
    if (PyObject_GetBuffer(owner_.ptr(), &buffer_, PyBUF_STRIDES) != 0) {
      PyErr_Clear();
      buffer_.obj = nullptr;
      return false;
    }
  }
  view_ = view_of(buffer_, number ? Type(*number) : to_element(package().element_of(owner_)));
  return true;
}

void BorrowedArray::outlive_call() {
  if (!storage_.is_valid() || is_plain_) return;
  storage_address_ = address_of(storage_);
  // PyTorch lends the tensor's own shape and strides, which change with it.
  const int rank = tensor_->ndim;
  shape_and_strides_.assign(tensor_->shape, tensor_->shape + rank);
  if (tensor_->strides != nullptr)
    shape_and_strides_.insert(shape_and_strides_.end(), tensor_->strides, tensor_->strides + rank);
}

void BorrowedArray::lock_memory() {
  if (storage_.is_valid()) {
    storage_lock_ = StorageLock::of(owner_, storage_);
  } else if (is_numpy_array(owner_)) {
    // A lent buffer does not stop `resize(refcheck=False)`, but a weak reference does.
    numpy_lock_ = nb::weakref(root_of(owner_));
  }
}

void BorrowedArray::unlock_memory() {
  storage_lock_.reset();
  numpy_lock_.reset();
}

bool BorrowedArray::has_lost_memory() const {
  if (storage_address_ == 0) return false;
  if (access_ == BorrowMode::read)
    return !storage_lock_ && address_of(storage_) != storage_address_;
  return address_of(storage_) != storage_address_ ||
         address_of(owner_) != reinterpret_cast<std::uintptr_t>(view().data());
}

std::string BorrowedArray::describe() const {
  std::string text = name_.to_string() + " (";
  text += view_ ? element_name(ViewAccess::element(*view_)) : nb::inst_name(owner_).c_str();
  // Strides are in the unit that the owner itself shows them in.
  if (is_plain_) {
    std::vector<std::int64_t> shape;
    for (const auto dimension : ViewAccess::dimensions(view())) shape.push_back(dimension.count);
    const int rank = static_cast<int>(shape.size());
    text += ", shape " + tuple_text(shape.data(), rank);
    text += ", strides " + tuple_text(plain_strides_.data(), rank) + (is_torch_ ? "" : " in bytes");
  } else if (tensor_ != nullptr) {
    const int rank = tensor_->ndim;
    const std::int64_t* const kept =
        shape_and_strides_.empty() ? nullptr : shape_and_strides_.data();
    const bool has_kept_strides = kept != nullptr && tensor_->strides != nullptr;
    text += ", shape " + tuple_text(kept != nullptr ? kept : tensor_->shape, rank);
    text += ", strides " + tuple_text(has_kept_strides ? kept + rank : tensor_->strides, rank);
  } else if (buffer_.obj != nullptr) {
    text += ", shape " + tuple_text(buffer_.shape, buffer_.ndim);
    if (buffer_.strides != nullptr)
      text += ", strides " + tuple_text(buffer_.strides, buffer_.ndim) + " in bytes";
  }
  if (view_) text += gpu_ < 0 ? ", on the CPU" : ", on GPU " + std::to_string(gpu_);
  return text + ')';
}

}  // namespace dtpack::python
