// What PyTorch needs from code that uses a tensor's memory behind its back. Nothing is compiled
// against it, so all of this goes through its Python objects, under the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

namespace dtpack::python {

namespace nb = nanobind;

/// Refuses while a tracer records PyTorch's operations, since the trace would lack dtpack's.
void require_untraced();

/// Whether no tracer, mode or dual level is active. Telling runs no Python code.
[[nodiscard]] bool is_plain_mode();

/// Whether it is a dual tensor of forward-mode autograd.
[[nodiscard]] bool has_tangent(nb::handle tensor);

[[nodiscard]] nb::object storage_of(nb::handle tensor);
/// The tensor's storage, which must hold `span_bytes` from the tensor's first element on.
[[nodiscard]] nb::object checked_storage(nb::handle tensor, std::int64_t element_bytes,
                                         std::int64_t span_bytes);

/// Of a tensor's first element, or of a storage.
[[nodiscard]] std::uintptr_t address_of(nb::handle tensor_or_storage);

/// The tensors that a call writes, which PyTorch is told of all at once.
class WrittenTensors {
 public:
  void add(nb::handle tensor) noexcept;

  /// As an in-place operation does, so that `backward` refuses a saved value that has changed.
  void increment_versions() const noexcept;
  /// Makes `backward` refuse to pass through a result of autograd's that is now overwritten.
  void invalidate_histories() const noexcept;

 private:
  nb::object list_;  ///< Null while there are none.
};

/// Keeps `resize_` from freeing a storage's memory.
///
/// PyTorch cannot lock a storage and unlock it again. So a stand-in takes over the memory, and
/// leaves the storage an unowned pointer to it, which PyTorch refuses to resize.
class StorageLock {
 public:
  /// All transfers of one storage share a lock. Null where none is needed or none is possible.
  [[nodiscard]] static std::shared_ptr<StorageLock> of(nb::handle tensor, nb::handle storage);

  StorageLock(nb::handle storage, nb::object stand_in);
  StorageLock(const StorageLock&) = delete;
  StorageLock& operator=(const StorageLock&) = delete;
  ~StorageLock();

 private:
  nb::object storage_;
  nb::object stand_in_;
};

}  // namespace dtpack::python
