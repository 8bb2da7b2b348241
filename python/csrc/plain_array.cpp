// Nothing is compiled against NumPy or PyTorch, so what is needed of their binary interfaces is
// declared here. A version that is not known to fit leaves all its arrays to the general way.
#include "python/csrc/plain_array.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <string_view>
#include <utility>

#include "python/csrc/package.hpp"

namespace dtpack::python {
namespace {

/// The start of `PyArrayObject`, which is the same in the ABIs of NumPy 1 and 2.
struct NumpyArray {
  static constexpr unsigned writeable = 0x400;
  /// A result of `broadcast_arrays` has both flags, and NumPy lends its buffer read-only.
  static constexpr unsigned warns_on_write = 0x80000000;

  PyObject head;
  void* data;
  int rank;
  const Py_ssize_t* shape;
  const Py_ssize_t* strides;
  PyObject* base;
  PyObject* dtype;
  unsigned flags;
};

/// NumPy has one object for each of its own numbers in this machine's byte order.
struct NumberDtype {
  const PyObject* dtype = nullptr;
  Basic type = Basic::byte;
};

struct NumpyAbi {
  bool is_introduced = false;
  const PyTypeObject* array_class = nullptr;
  nb::handle empty;
  std::array<NumberDtype, 18> numbers{};
};

/// The start of a tensor's Python object. PyTorch's functions take the address of its `at::Tensor`,
/// which is the one pointer that Python shows as `_cdata`.
struct TorchTensor {
  PyObject head;
  const void* implementation;
};

struct TorchAbi {
  bool is_introduced = false;
  const PyTypeObject* tensor_class = nullptr;
  const PyTypeObject* parameter_class = nullptr;
  nb::handle new_empty;
  void (*describe)(const void* tensor, DLTensor* description) = nullptr;
  std::int32_t (*storage_bytes)(const void* tensor, std::int64_t* bytes) = nullptr;
  std::int32_t (*storage_offset)(const void* tensor, std::int64_t* elements) = nullptr;
  bool (*is_neg)(const void* tensor) = nullptr;
  bool (*is_conj)(const void* tensor) = nullptr;
};

constinit NumpyAbi numpy_abi;
constinit TorchAbi torch_abi;

bool read_ndarray(nb::handle object, PlainArray& array) {
  const auto& fields = *reinterpret_cast<const NumpyArray*>(object.ptr());
  const auto rank = static_cast<std::size_t>(fields.rank);
  const auto* const number =
      std::ranges::find(numpy_abi.numbers, fields.dtype, &NumberDtype::dtype);
  if (rank > PlainArray::max_rank || number == numpy_abi.numbers.end()) return false;
  const bool is_writable = (fields.flags & (NumpyArray::writeable | NumpyArray::warns_on_write)) ==
                           NumpyArray::writeable;
  array.data = is_writable ? Pointer(fields.data) : static_cast<const void*>(fields.data);
  array.shape = {fields.shape, rank};
  array.strides = fields.strides;
  array.stride_unit_bytes = 1;
  array.type = number->type;
  array.is_tensor = false;
  return true;
}

/// By DLPack's code, and then for 1, 2, 4, 8 and 16 bytes. `byte` stands for none.
constexpr auto tensor_types = [] {
  using enum Basic;
  using Sizes = std::array<Basic, 5>;
  std::array<Sizes, 13> types{};
  types.fill({byte, byte, byte, byte, byte});
  types[kDLInt] = {int8, int16, int32, int64, byte};
  types[kDLUInt] = {uint8, uint16, uint32, uint64, byte};
  types[kDLFloat] = {byte, float16, float32, float64, byte};
  types[kDLBfloat] = {byte, bfloat16, byte, byte, byte};
  types[kDLComplex] = {byte, byte, complex32, complex64, complex128};
  // DLPack's older headers lack the names of these.
  types[6][0] = boolean;
  types[10][0] = float8_e4m3;
  types[12][0] = float8_e5m2;
  return types;
}();

Basic tensor_type(DLDataType type) {
  const bool is_listed = type.code < tensor_types.size() && type.lanes == 1 && type.bits >= 8 &&
                         (type.bits & (type.bits - 1)) == 0;
  return is_listed ? tensor_types[type.code][std::countr_zero(type.bits) - 3] : Basic::byte;
}

/// Says whether the storage holds the tensor. It may have been resized or freed, and a wrapper's
/// has no memory.
bool read_storage(const void* tensor, PlainArray& array) {
  array.storage_address = 0;
  if (std::ranges::count(array.shape, 0) > 0) return true;
  if (array.data.address() == nullptr) return false;
  std::int64_t held = 0;
  std::int64_t offset = 0;
  if (torch_abi.storage_bytes(tensor, &held) != 0 || torch_abi.storage_offset(tensor, &offset) != 0)
    return false;
  array.storage_address = reinterpret_cast<std::uintptr_t>(array.data.address()) -
                          static_cast<std::uintptr_t>(offset * array.stride_unit_bytes);
  if (array.storage_address == 0) return false;
  std::int64_t last = offset;
  for (std::size_t d = 0; d < array.shape.size(); ++d) {
    if (array.strides[d] < 0) return false;
    last += (array.shape[d] - 1) * array.strides[d];
  }
  return (last + 1) * array.stride_unit_bytes <= held;
}

const void* tensor_in(nb::handle object) {
  return &reinterpret_cast<const TorchTensor*>(object.ptr())->implementation;
}

bool read_tensor(nb::handle object, PlainArray& array) {
  DLTensor described{};  // NOLINT(*-invalid-enum-default-initialization): it is filled below
  try {
    torch_abi.describe(tensor_in(object), &described);
  } catch (const std::exception&) {
    return false;  // Such as for a sparse or nested tensor.
  }
  const auto rank = static_cast<std::size_t>(described.ndim);
  array.type = tensor_type(described.dtype);
  if (described.device.device_type != kDLCPU || described.byte_offset != 0 ||
      array.type == Basic::byte || rank > PlainArray::max_rank)
    return false;
  array.data = described.data;
  array.shape = {described.shape, rank};
  array.strides = described.strides;
  array.stride_unit_bytes = described.dtype.bits / 8;
  array.is_tensor = true;
  return true;
}

/// It is kept for good.
const PyTypeObject* keep_class(nb::object type) {
  return reinterpret_cast<const PyTypeObject*>(type.release().ptr());
}

template <class Function>
void set_function(Function*& function, nb::handle address) {
  function = reinterpret_cast<Function*>(nb::cast<std::uintptr_t>(address));
}

}  // namespace

bool read_layout(nb::handle object, PlainArray& array) {
  if (Py_TYPE(object.ptr()) == numpy_abi.array_class) return read_ndarray(object, array);
  return has_plain_tensor_class(object) && read_tensor(object, array);
}

bool read_plain(nb::handle object, PlainArray& array) {
  if (!read_layout(object, array)) return false;
  if (!array.is_tensor) return true;
  const void* const tensor = tensor_in(object);
  return !torch_abi.is_neg(tensor) && !torch_abi.is_conj(tensor) && read_storage(tensor, array);
}

bool has_plain_tensor_class(nb::handle object) {
  const PyTypeObject* const type = Py_TYPE(object.ptr());
  return type == torch_abi.tensor_class || type == torch_abi.parameter_class;
}

nb::object allocate_like(nb::handle plain_array, std::int64_t elements) {
  if (has_plain_tensor_class(plain_array)) return torch_abi.new_empty(plain_array, elements);
  return numpy_abi.empty(elements,
                         nb::borrow(reinterpret_cast<const NumpyArray*>(plain_array.ptr())->dtype));
}

nb::object root_of(nb::handle numpy_array) {
  static PyObject* const base = PyUnicode_InternFromString("base");
  const auto base_of = [](nb::handle array) {
    if (Py_TYPE(array.ptr()) != numpy_abi.array_class) return nb::getattr(array, base);
    PyObject* const found = reinterpret_cast<const NumpyArray*>(array.ptr())->base;
    return found != nullptr ? nb::borrow(found) : nb::none();
  };
  nb::object root = nb::borrow(numpy_array);
  for (nb::object next = base_of(root); !next.is_none() && is_numpy_array(next);
       next = base_of(root))
    root = next;
  return root;
}

bool is_ndarray_class(const PyTypeObject* type) {
  return type == numpy_abi.array_class || std::string_view(type->tp_name) == "numpy.ndarray";
}

bool is_numpy_array(nb::handle object) {
  const PyTypeObject* type = Py_TYPE(object.ptr());
  while (type != nullptr && !is_ndarray_class(type)) type = type->tp_base;
  return type != nullptr;
}

void introduce_numpy(nb::handle ndarray) {
  if (numpy_abi.is_introduced) return;
  const nb::list numbers(package().numpy_numbers());
  if (std::exchange(numpy_abi.is_introduced, true) || numbers.size() != numpy_abi.numbers.size())
    return;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    nb::object dtype = numbers[i];
    const Basic type = to_type(dtype).basic().value_or(Basic::byte);
    numpy_abi.numbers[i] = {dtype.release().ptr(), type};
  }
  numpy_abi.empty = nb::getattr(nb::module_::import_("numpy"), "empty").release();
  numpy_abi.array_class = keep_class(nb::borrow(ndarray.type()));
}

void introduce_torch(nb::handle tensor) {
  if (torch_abi.is_introduced) return;
  const nb::module_ module = nb::module_::import_("dtpack._torch");
  const nb::tuple classes(module.attr("plain_classes"));
  if (!tensor.type().is(classes[0]) && !tensor.type().is(classes[1])) return;
  const nb::list functions(module.attr("find_functions")());
  const auto cdata = nb::cast<std::uintptr_t>(tensor.attr("_cdata"));
  const void* const first_member =
      reinterpret_cast<const TorchTensor*>(tensor.ptr())->implementation;
  if (std::exchange(torch_abi.is_introduced, true) || functions.size() == 0 ||
      reinterpret_cast<std::uintptr_t>(first_member) != cdata)
    return;
  set_function(torch_abi.storage_bytes, functions[0]);
  set_function(torch_abi.storage_offset, functions[1]);
  set_function(torch_abi.is_neg, functions[2]);
  set_function(torch_abi.is_conj, functions[3]);
  set_function(torch_abi.describe, functions[4]);
  torch_abi.new_empty = nb::getattr(classes[0], "new_empty").release();
  torch_abi.tensor_class = keep_class(classes[0]);
  torch_abi.parameter_class = keep_class(classes[1]);
}

}  // namespace dtpack::python
