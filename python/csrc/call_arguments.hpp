#pragma once

#include <array>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/runtime.hpp"
#include "dtpack/error.hpp"
#include "dtpack/move.hpp"
#include "python/csrc/borrowed_array.hpp"

namespace dtpack::python {

/// A list, because a `Py_buffer` may point into itself and so cannot move.
using Arrays = std::list<BorrowedArray>;

/// `error`, with the shapes and strides of the arrays that it may be about.
[[nodiscard]] Error with_arrays(const Error& error, const Arrays& arrays);

/// Tells PyTorch that the destinations among the arrays have changed, when a transfer that outlived
/// its call has ended.
void mark_written(const Arrays& arrays) noexcept;
/// The same for one that has succeeded. It then raises if an array has lost its memory meanwhile.
void finish_transfer(const char* call, const Arrays& arrays);

/// Whether a move on the CPU is over sooner than a hand-over of the GIL, which it then keeps. It is
/// between two `arrays`, or between a list of them and a buffer.
[[nodiscard]] inline bool is_brief(std::int64_t bytes, std::size_t arrays) {
  constexpr std::int64_t bytes_for_each = 4096;
  return bytes <= bytes_for_each * (static_cast<std::int64_t>(arrays) - 1);
}

/// One call from Python: it turns the arguments into views, finds their device and stream, runs
/// the work, and puts the arguments' shapes and strides into any error.
class CallArguments {
 public:
  /// Unless `stream` is given, the first GPU array in `first` and `second` names the current one.
  CallArguments(const char* name, nb::handle stream, nb::handle first,
                nb::handle second = nb::none())
      : name_(name), given_stream_(stream), operands_{first, second} {}

  View borrow(ArgumentName name, nb::handle object, BorrowMode access);
  /// The same for a list or tuple of them, or one.
  std::vector<View> borrow_all(const char* name, nb::handle objects, BorrowMode access);

  /// Takes over the arrays of an earlier call, if all are plain and as they were. It says whether
  /// it did, which costs far less than borrowing them.
  bool borrow_again(Arrays& earlier);

  /// For a call without arrays, which is to follow a stream all the same.
  void use_stream(Stream stream) { stream_ = stream; }

  /// These convert an argument that is no array, and raise a TypeError that names it.
  [[nodiscard]] bool to_flag(const char* name, nb::handle value) const;
  [[nodiscard]] int to_int(const char* name, nb::handle value) const;
  [[nodiscard]] std::vector<std::int64_t> to_sizes(const char* name, nb::handle value) const;
  [[nodiscard]] std::int64_t to_int64(const char* name, nb::handle value) const;
  /// It lasts as long as `value`.
  [[nodiscard]] std::string_view to_text(const char* name, nb::handle value) const;

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] bool is_on_gpu() const { return gpu() >= 0; }
  /// -1 for the CPU.
  [[nodiscard]] int gpu() const { return arrays_.empty() ? -1 : arrays_.front().gpu(); }
  /// Not given, for arrays on the CPU.
  [[nodiscard]] Stream stream() const { return stream_; }
  [[nodiscard]] const Arrays& arrays() const { return arrays_; }

  /// Refuses two views whose one basic type each is not the same.
  void require_same_dtype(const View& source, const View& destination, const char* advice) const;

  /// Refuses an op on an opaque dtype, whose bytes the library would combine bit by bit.
  void require_arithmetic(Views views, Op op) const;

  /// Refuses arrays that differ in memory, shape, strides or dtype from those of an earlier call.
  void require_same_layouts(const Arrays& earlier) const;

  /// For a call that only takes note of its arrays. It neither marks nor locks them.
  void set_up_only() { is_set_up_only_ = true; }
  /// Tells PyTorch that the call writes its destinations, as an in-place operation would.
  void mark_written() const noexcept {
    if (has_torch_ && !is_set_up_only_) mark_tensors();
  }

  /// Runs `work` without the GIL, with the arrays' GPU current.
  template <class Work>
  auto run(const Work& work) const {
    return describing_errors([&] {
      const nb::gil_scoped_release release;
      const device::DeviceGuard guard(gpu());
      return work();
    });
  }
  /// The same for a local move, unless it is brief.
  template <class Work>
  void run_move(std::int64_t bytes, const Work& work) {
    is_brief(bytes, arrays_.size()) && !is_on_gpu() ? describing_errors(work) : run(work);
    mark_written();
    keep_until_stream_passes();
  }

  /// Keeps GPU arrays alive until the work that is now on the stream is done.
  void keep_until_stream_passes();
  /// For work that outlives the call. Their memory stays locked for as long as they live.
  [[nodiscard]] Arrays take_arrays();
  /// For a call that has ended, whose arrays a later one may `borrow_again`.
  [[nodiscard]] Arrays take_unlocked_arrays() { return std::move(arrays_); }

  /// Raises `exception`, with the call's name before the message and its arrays after it.
  [[noreturn]] void raise(PyObject* exception, const std::string& message) const;

  template <class Work>
  auto describing_errors(const Work& work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw with_arrays(error, arrays_);
    }
  }

 private:
  BorrowedArray& borrow_array(ArgumentName name, nb::handle object, BorrowMode access);
  void borrow_tensor(BorrowedArray& array);
  void note_torch();
  void mark_tensors() const noexcept;
  View borrow_indexed(ArgumentName name, nb::handle selection, BorrowMode access);
  View borrow_typed(ArgumentName name, nb::handle view, BorrowMode access);
  [[noreturn]] void refuse(const BorrowedArray& array, PyObject* exception,
                           const std::string& why) const;
  template <class Value>
  Value convert(const char* name, nb::handle value, const char* expected) const;

  const char* name_;
  nb::handle given_stream_;
  std::array<nb::handle, 2> operands_;
  Stream stream_;
  Arrays arrays_;
  bool has_torch_ = false;
  bool is_set_up_only_ = false;
};

[[nodiscard]] inline bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

/// An array or a list of them. One alone takes no allocation, and the library's shortest path.
class OneOrMany {
 public:
  OneOrMany(CallArguments& call, const char* name, nb::handle objects, BorrowMode access) {
    if (is_list(objects)) {
      many_ = call.borrow_all(name, objects, access);
    } else {
      one_.emplace(call.borrow(name, objects, access));
    }
  }

  [[nodiscard]] const std::optional<View>& one() const { return one_; }
  [[nodiscard]] Views all() const { return one_ ? std::span(&*one_, 1) : std::span(many_); }
  /// Calls `use` with the View or with the Views.
  template <class Use>
  auto visit(const Use& use) const {
    return one_ ? use(*one_) : use(Views(many_));
  }

 private:
  std::optional<View> one_;
  std::vector<View> many_;
};

/// The element of a tensor, or the type of a `View`.
[[nodiscard]] const Type& element_of(const View& view);
[[nodiscard]] std::string dtype_name(const View& view);
/// False only if each view has one basic type or an opaque dtype, and those do not match.
[[nodiscard]] bool dtypes_match(const View& a, const View& b);
/// Counts a negative dimension from the end, as Python does.
[[nodiscard]] std::int64_t dimension_of(const View& view, std::int64_t dim);

}  // namespace dtpack::python
