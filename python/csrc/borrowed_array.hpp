#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dtpack/view.hpp"
#include "python/csrc/plain_array.hpp"

namespace dtpack::python {

namespace nb = nanobind;

/// How messages name an argument: `x`, `x[2]` in a list, or `x['w'][2]` in a dict of lists.
struct ArgumentName {
  const char* text;
  std::int64_t index = -1;
  nb::handle key;

  ArgumentName(const char* name, std::int64_t position = -1, nb::handle dict_key = {})
      : text(name), index(position), key(dict_key) {}
  [[nodiscard]] std::string to_string() const;
};

enum class BorrowMode : std::uint8_t { read, write };

class StorageLock;
struct VersionedTensor;

/// The Type of what `_dtypes.element_of` returns.
[[nodiscard]] Type to_element(nb::handle element);

/// A Python object's memory, borrowed for as long as this lives. It must end under the GIL.
class BorrowedArray {
 public:
  BorrowedArray(ArgumentName name, BorrowMode access, nb::handle owner) noexcept;
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray();

  /// Says whether the owner is a plain array.
  bool borrow_plain();
  /// Says whether it still is, with the same memory and layout, so that a later call can use this.
  bool borrow_again();
  /// Says whether the owner offers the buffer protocol.
  bool borrow_buffer();
  /// Says whether the owner is a PyTorch tensor of any class. It comes before the two that follow.
  bool detect_torch();
  /// Consumes the owner's DLPack capsule.
  void borrow_capsule(nb::handle capsule);
  /// Takes what `_cuda_interface.describe` has read, and makes `stream` wait for the producer.
  void borrow_cuda_interface(nb::handle description, Stream stream);

  [[nodiscard]] ArgumentName name() const { return name_; }
  [[nodiscard]] BorrowMode access() const { return access_; }
  [[nodiscard]] nb::handle owner() const { return owner_; }
  [[nodiscard]] const View& view() const { return *view_; }
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  [[nodiscard]] bool is_torch() const { return is_torch_; }
  [[nodiscard]] bool is_torch_destination() const {
    return is_torch_ && access_ == BorrowMode::write;
  }
  /// -1 for the CPU.
  [[nodiscard]] int gpu() const { return gpu_; }

  /// Whether the call uses all of `view()`, and not what indices or a `Type` select of it.
  [[nodiscard]] bool is_wholly_used() const { return is_wholly_used_; }
  void set_partly_used() { is_wholly_used_ = false; }

  /// Keeps the stream's own object, whose end would destroy the stream.
  void keep(nb::object stream) { stream_ = std::move(stream); }

  /// For an array that is kept after its call has returned, when its owner may change.
  void outlive_call();
  /// After that, keeps the owner from freeing the memory by a resize, where that can be done.
  void lock_memory();
  void unlock_memory();
  /// While it is locked, says whether the memory was freed, or is no longer that of a destination's
  /// owner.
  [[nodiscard]] bool has_lost_memory() const;

  /// Such as "out (float32, shape (2, 3), strides (1, 2), on GPU 0)".
  [[nodiscard]] std::string describe() const;

 private:
  void keep_storage(const PlainArray& array);
  void view_tensor();
  void return_tensor() noexcept;

  ArgumentName name_;
  nb::object name_key_;  ///< It keeps `name_.key` alive.
  BorrowMode access_;
  nb::object owner_;
  nb::object stream_;
  nb::object storage_;  ///< A PyTorch tensor's, which `.data =` and `set_` would let go of.
  std::uintptr_t storage_address_ = 0;
  std::shared_ptr<StorageLock> storage_lock_;
  nb::object numpy_lock_;
  std::vector<std::int64_t> shape_and_strides_;
  std::array<std::int64_t, PlainArray::max_rank> plain_strides_{};  ///< As the owner shows them.
  Py_buffer buffer_{};
  DLManagedTensor* unversioned_ = nullptr;
  VersionedTensor* versioned_ = nullptr;
  const DLTensor* tensor_ = nullptr;
  std::optional<View> view_;
  int gpu_ = -1;
  bool is_wholly_used_ = true;
  bool is_torch_ = false;
  bool is_plain_ = false;
};

}  // namespace dtpack::python
