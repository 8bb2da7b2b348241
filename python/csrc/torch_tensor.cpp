#include "python/csrc/torch_tensor.hpp"

#include <optional>
#include <unordered_map>

#include "base/fail.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/plain_array.hpp"

namespace dtpack::python {
namespace {

/// What `dtpack._torch` offers, and the names of methods. A small move makes several of these
/// calls, so none of them looks anything up by its text.
struct Torch {
  static nb::handle intern(const char* text) { return PyUnicode_InternFromString(text); }
  [[nodiscard]] nb::handle find(const char* name) const {
    return nb::getattr(module, name).release();
  }

  nb::handle module = nb::module_::import_("dtpack._torch").release();
  nb::handle is_jit_tracing = find("is_jit_tracing"), dispatch_modes = find("dispatch_modes"),
             function_modes = find("function_modes"), is_fx_tracing = find("is_fx_tracing"),
             increment_versions = find("increment_versions"),
             invalidate_history = find("invalidate_history"), stand_in_for = find("stand_in_for");
  nb::handle storage_of = find("storage_of"), storage_offset = find("storage_offset"),
             storage_bytes = find("storage_bytes");
  nb::handle forward_ad_variables = find("forward_ad_variables"),
             dual_level = intern("_current_level"), has_tangent = find("has_tangent");
  nb::handle data_ptr = intern("data_ptr"), requires_grad = intern("requires_grad"),
             swap_data_ptr = intern("_swap_data_ptr_");
};

const Torch& torch() {
  // The import may release the GIL, so a static's own lock could deadlock with it.
  static constinit std::optional<Torch> found;
  if (!found) found = Torch();
  return *found;
}

bool holds(nb::handle question) {
  const nb::object answer = nb::steal(PyObject_CallNoArgs(question.ptr()));
  if (!answer.is_valid()) throw nb::python_error();
  return PyObject_IsTrue(answer.ptr()) != 0;
}

nb::object ask(nb::handle function, nb::handle object) {
  nb::object result = nb::steal(PyObject_CallOneArg(function.ptr(), object.ptr()));
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

bool is_in_dual_level() {
  const Torch& api = torch();
  PyObject* const level = PyDict_GetItem(api.forward_ad_variables.ptr(), api.dual_level.ptr());
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

/// By the storage's Python object, of which there is one for as long as a lock keeps it.
auto& locks() {
  // Never destroyed: dropped work may outlive the static objects.
  static auto* const all = new std::unordered_map<PyObject*, std::weak_ptr<StorageLock>>;
  return *all;
}

}  // namespace

void require_untraced() {
  const Torch& api = torch();
  const bool may_be_fx = holds(api.dispatch_modes) || holds(api.function_modes);
  if (holds(api.is_jit_tracing) || (may_be_fx && holds(api.is_fx_tracing))) {
    detail::fail(ErrorCode::wrong_memory,
                 "PyTorch is tracing, and the trace would lack this call; make the call inside a "
                 "torch.library.custom_op");
  }
}

bool is_plain_mode() {
  const Torch& api = torch();
  return !holds(api.dispatch_modes) && !holds(api.function_modes) && !holds(api.is_jit_tracing) &&
         !is_in_dual_level();
}

bool has_tangent(nb::handle tensor) {
  return is_in_dual_level() && ask(torch().has_tangent, tensor).is(Py_True);
}

nb::object storage_of(nb::handle tensor) { return ask(torch().storage_of, tensor); }

nb::object checked_storage(nb::handle tensor, std::int64_t element_bytes, std::int64_t span_bytes) {
  const Torch& api = torch();
  nb::object storage = storage_of(tensor);
  const auto held = nb::cast<std::int64_t>(ask(api.storage_bytes, storage));
  const auto offset = nb::cast<std::int64_t>(ask(api.storage_offset, tensor));
  if (const std::int64_t needed = offset * element_bytes + span_bytes; needed > held) {
    detail::fail(ErrorCode::wrong_memory, "it reaches to byte ", needed,
                 " of a storage that has been resized to ", held);
  }
  return storage;
}

std::uintptr_t address_of(nb::handle tensor_or_storage) {
  if (PlainArray array; read_layout(tensor_or_storage, array))
    return reinterpret_cast<std::uintptr_t>(array.data.address());
  return nb::cast<std::uintptr_t>(tensor_or_storage.attr(torch().data_ptr)());
}

void WrittenTensors::add(nb::handle tensor) noexcept {
  without_raising(tensor, [&] {
    if (!list_.is_valid()) list_ = nb::list();
    if (PyList_Append(list_.ptr(), tensor.ptr()) != 0) throw nb::python_error();
  });
}

void WrittenTensors::increment_versions() const noexcept {
  if (list_.is_valid()) without_raising(list_, [&] { ask(torch().increment_versions, list_); });
}

void WrittenTensors::invalidate_histories() const noexcept {
  if (!list_.is_valid()) return;
  for (const nb::handle tensor : nb::borrow<nb::list>(list_)) {
    without_raising(tensor, [&] {
      if (nb::getattr(tensor, torch().requires_grad).is(Py_True))
        torch().invalidate_history(tensor);
    });
  }
}

std::shared_ptr<StorageLock> StorageLock::of(nb::handle tensor, nb::handle storage) {
  const auto existing = [&] {
    const auto found = locks().find(storage.ptr());
    return found != locks().end() ? found->second.lock() : nullptr;
  };
  if (auto lock = existing()) return lock;
  nb::object stand_in = torch().stand_in_for(tensor, storage);
  // Another thread may have run meanwhile.
  if (auto lock = existing(); lock || stand_in.is_none()) return lock;
  auto lock = std::make_shared<StorageLock>(storage, std::move(stand_in));
  locks()[storage.ptr()] = lock;
  return lock;
}

StorageLock::StorageLock(nb::handle storage, nb::object stand_in)
    : storage_(nb::borrow(storage)), stand_in_(std::move(stand_in)) {
  storage_.attr(torch().swap_data_ptr)(stand_in_);
}

StorageLock::~StorageLock() {
  const nb::error_scope pending_exception;
  without_raising(storage_, [&] {
    locks().erase(storage_.ptr());
    // `share_memory_` gives even a locked storage other memory, which it then keeps.
    if (address_of(storage_) == address_of(stand_in_))
      storage_.attr(torch().swap_data_ptr)(stand_in_);
  });
}

}  // namespace dtpack::python
