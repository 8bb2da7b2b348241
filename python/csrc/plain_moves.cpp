#include "python/csrc/plain_moves.hpp"

#include <array>
#include <utility>
#include <vector>

#include "python/csrc/call_arguments.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/plain_array.hpp"
#include "python/csrc/torch_tensor.hpp"

namespace dtpack::python {
namespace {

using Objects = std::span<PyObject* const>;

/// The objects of an argument that may be a list. It keeps them, since the list may change.
class Items {
 public:
  explicit Items(nb::handle argument) : one_(argument.ptr()) {
    if (PyList_CheckExact(one_) || PyTuple_CheckExact(one_)) many_ = nb::tuple(argument);
  }

  [[nodiscard]] bool is_list() const { return many_.is_valid(); }
  [[nodiscard]] Objects all() const {
    if (!is_list()) return {&one_, 1};
    return {PySequence_Fast_ITEMS(many_.ptr()),
            static_cast<std::size_t>(PyTuple_GET_SIZE(many_.ptr()))};
  }

 private:
  PyObject* one_;
  nb::object many_;
};

/// Before Python 3.12, making an object may start a garbage collection, which runs any code.
class CollectorPause {
 public:
  CollectorPause() = default;
  CollectorPause(const CollectorPause&) = delete;
  CollectorPause& operator=(const CollectorPause&) = delete;
  ~CollectorPause() {
    if (was_enabled_) PyGC_Enable();
  }

 private:
  bool was_enabled_ = PyGC_Disable() != 0;
};

/// The storages of the tensors, which another thread could otherwise free by `.data =` or `set_`.
std::vector<nb::object> hold_storages(Objects sources, Objects destinations) {
  const CollectorPause pause;
  std::vector<nb::object> storages;
  storages.reserve(sources.size() + destinations.size());
  for (const Objects side : {sources, destinations}) {
    for (PyObject* const object : side)
      if (has_plain_tensor_class(object)) storages.push_back(storage_of(object));
  }
  return storages;
}

class PlainCall {
 public:
  /// Says whether the object is plain and may be used so, and then fills in `array`.
  [[nodiscard]] bool read(nb::handle object, BorrowMode access, PlainArray& array) {
    if (!read_plain(object, array)) return false;
    if (!array.is_tensor) return access == BorrowMode::read || array.data.writable();
    writes_tensors_ = writes_tensors_ || access == BorrowMode::write;
    return std::exchange(has_tensors_, true) || is_plain_mode();
  }

  template <class Work>
  void run(Objects sources, Objects destinations, std::int64_t bytes, const Work& work) const {
    if (is_brief(bytes, sources.size() + destinations.size())) {
      work();
    } else {
      const auto storages =
          has_tensors_ ? hold_storages(sources, destinations) : std::vector<nb::object>();
      const nb::gil_scoped_release release;
      work();
    }
    if (writes_tensors_) mark_written(destinations);
  }

 private:
  static void mark_written(Objects destinations) noexcept {
    WrittenTensors tensors;
    for (PyObject* const object : destinations)
      if (has_plain_tensor_class(object)) tensors.add(object);
    tensors.increment_versions();
    tensors.invalidate_histories();
  }

  bool has_tensors_ = false;
  bool writes_tensors_ = false;
};

/// The library writes nothing when it refuses a call, so the general way can make that call again,
/// and name the arrays in the error.
template <class Attempt>
bool unless_refused(const Attempt& attempt) {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return false;
  }
}

/// A pack if `arrays` are read, and otherwise an unpack.
template <BorrowMode access>
bool try_packed(nb::handle arrays, nb::handle buffer, const MoveOptions& options) {
  constexpr bool packs = access == BorrowMode::read;
  const Items items(arrays);
  PlainCall call;
  PlainArray array;
  if (!call.read(buffer, packs ? BorrowMode::write : BorrowMode::read, array)) return false;
  const View packed = array.view();
  const auto read = [&, held = array.type](nb::handle object) {
    return call.read(object, access, array) && (array.type == held || held == Basic::uint8);
  };
  const auto move = [&](const auto& views) {
    PyObject* const own = buffer.ptr();
    if constexpr (packs) {
      call.run(items.all(), {&own, 1}, packed.size(), [&] { pack(views, packed, options); });
    } else {
      call.run({&own, 1}, items.all(), packed.size(), [&] { unpack(packed, views, options); });
    }
    return true;
  };

  if (!items.is_list()) {
    if (!read(arrays)) return false;
    const View view = array.view();
    return view.size() == packed.size() && move(view);
  }
  std::vector<View> views;
  views.reserve(items.all().size());
  std::int64_t bytes_left = packed.size();
  for (PyObject* const object : items.all()) {
    if (!read(object)) return false;
    bytes_left -= views.emplace_back(array).size();
    if (bytes_left < 0) return false;
  }
  return !views.empty() && bytes_left == 0 && move(Views(views));
}

}  // namespace

bool try_plain_pack(nb::handle x, nb::handle out, const MoveOptions& options) {
  return unless_refused([&] { return try_packed<BorrowMode::read>(x, out, options); });
}

bool try_plain_unpack(nb::handle buf, nb::handle y, const MoveOptions& options) {
  return unless_refused([&] { return try_packed<BorrowMode::write>(y, buf, options); });
}

bool try_plain_copy(nb::handle src, nb::handle dst, std::optional<Op> op,
                    const MoveOptions& options) {
  return unless_refused([&] {
    PlainCall call;
    PlainArray from;
    PlainArray to;
    if (!call.read(src, BorrowMode::read, from) || !call.read(dst, BorrowMode::write, to) ||
        (from.type != to.type && !options.convert))
      return false;
    const View source = from.view();
    const View destination = to.view();
    const std::array objects{src.ptr(), dst.ptr()};
    call.run(Objects(objects).first(1), Objects(objects).last(1), source.size(), [&] {
      op ? accumulate(source, destination, *op, options) : copy(source, destination, options);
    });
    return true;
  });
}

nb::object allocate_for_plain(nb::handle x) {
  const Items items(x);
  PlainArray array;
  std::optional<Basic> type;
  std::int64_t total = 0;
  for (PyObject* const object : items.all()) {
    if (!read_layout(object, array) || array.type != type.value_or(array.type)) return nb::none();
    type = array.type;
    // Both frameworks keep an array's own count within 64 bits.
    std::int64_t elements = 1;
    for (const std::int64_t length : array.shape) elements *= length;
    if (__builtin_add_overflow(total, elements, &total)) return nb::none();
  }
  std::int64_t bytes = 0;
  if (!type || __builtin_mul_overflow(total, Type(*type).size(), &bytes)) return nb::none();
  const nb::handle first = items.all().front();
  return has_plain_tensor_class(first) && !is_plain_mode() ? nb::none()
                                                           : allocate_like(first, total);
}

}  // namespace dtpack::python
