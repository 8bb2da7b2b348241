#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "base/fail.hpp"
#include "device/memory_block.hpp"
#include "dtpack/move.hpp"
#include "move/check.hpp"
#include "python/csrc/call_arguments.hpp"
#include "python/csrc/in_flight.hpp"
#include "python/csrc/opaque_dtypes.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/plain_moves.hpp"
#include "type/basic_info.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

/// An offset and a length in packed bytes, where no length is all the rest.
using ByteWindow = std::optional<std::pair<std::int64_t, std::optional<std::int64_t>>>;

ByteRange range_of(const ByteWindow& window) {
  if (!window) return {};
  return {window->first, window->second.value_or(ByteRange::to_end)};
}

/// What a packed buffer holds: one type, or else bytes.
struct Contents {
  Basic type = Basic::uint8;
  std::int64_t bytes = 0;
  const OpaqueDtype* opaque = nullptr;  ///< With this, `type` is uint8.
};

Contents contents_of(Views views, const std::optional<Type>& wire_type) {
  const detail::Checked checked{"the packed size"};
  const auto type_of = [](const Type& element) { return element.basic().value_or(Basic::uint8); };
  Basic type = views.empty() ? Basic::uint8 : type_of(element_of(views.front()));
  const OpaqueDtype* opaque =
      views.empty() ? nullptr : packed_opaque_dtype(element_of(views.front()));
  if (opaque != nullptr) type = Basic::uint8;
  std::int64_t bytes = 0;
  for (const View& view : views) {
    const Type& element = element_of(view);
    if (type_of(element) != type) type = Basic::uint8;
    if (opaque != nullptr && opaque_dtype(element) != opaque) opaque = nullptr;
    std::int64_t size = view.size();
    if (wire_type && size > 0)
      size = checked.multiply(size / element.size() * element.elements(), wire_type->size());
    bytes = checked.add(bytes, size);
  }
  return wire_type ? Contents{type_of(*wire_type), bytes} : Contents{type, bytes, opaque};
}

/// The same for a window of them, which is bytes if it splits an element.
Contents contents_of(const CallArguments& call, Views views, const MoveOptions& options) {
  const Contents whole = contents_of(views, options.wire_type);
  if (options.window.offset == 0 && options.window.length == ByteRange::to_end) return whole;
  const auto [offset, length] = call.describing_errors(
      [&] { return detail::resolve_window(call.name(), options.window, whole.bytes); });
  const std::int64_t element_bytes =
      whole.opaque != nullptr ? whole.opaque->element.size() : Type(whole.type).size();
  const bool splits = offset % element_bytes != 0 || length % element_bytes != 0;
  return splits ? Contents{Basic::uint8, length} : Contents{whole.type, length, whole.opaque};
}

void require_holds(const CallArguments& call, const char* argument, const View& packed,
                   Contents contents) {
  const std::optional<Basic> held = element_of(packed).basic();
  const OpaqueDtype* const opaque = packed_opaque_dtype(element_of(packed));
  const bool is_bytes = held == Basic::uint8 || held == Basic::byte || held == Basic::character;
  const bool fits = opaque != nullptr ? opaque == contents.opaque
                                      : held == contents.type || is_bytes ||
                                            held == detail::matching_type(contents.type);
  if (!fits && contents.opaque != nullptr) {
    call.raise(PyExc_TypeError,
               std::string(argument) + " must hold " + contents.opaque->name + " or bytes");
  }
  if (!fits) {
    call.raise(PyExc_TypeError,
               std::string(argument) + " must hold " + std::string(name(contents.type)) +
                   (contents.type == Basic::uint8 ? "" : " or bytes; wire_dtype converts"));
  }
  if (packed.size() != contents.bytes) {
    call.raise(PyExc_ValueError, std::string(argument) + " has " + std::to_string(packed.size()) +
                                     " bytes, but the packed data has " +
                                     std::to_string(contents.bytes));
  }
}

/// Bytes with DLPack and, on the CPU, the buffer protocol, for a source of no known framework.
nb::object allocate_own(const CallArguments& call, std::int64_t bytes) {
  auto block = call.run([&] {
    return std::make_unique<device::MemoryBlock>(std::max<std::int64_t>(bytes, 1),
                                                 call.is_on_gpu() ? Memory::device : Memory::host);
  });
  std::byte* const data = block->data();
  const nb::capsule owner(block.release(), [](void* pointer) noexcept {
    delete static_cast<device::MemoryBlock*>(pointer);
  });
  return nb::cast(nb::ndarray<nb::array_api, std::uint8_t>(
      data, {static_cast<std::size_t>(bytes)}, owner, {}, nb::dtype<std::uint8_t>(),
      call.is_on_gpu() ? kDLCUDA : kDLCPU, std::max(call.gpu(), 0)));
}

nb::object pack_arrays(nb::handle x, nb::handle out, nb::handle wire_dtype,
                       const ByteWindow& window, nb::handle stream, int threads, bool checked,
                       bool disjoint) {
  if (wire_dtype.is_none() && !window) {
    nb::object result = out.is_none() ? allocate_for_plain(x) : nb::borrow(out);
    if (try_plain_pack(x, result, {.checked = checked, .threads = threads, .disjoint = disjoint}))
      return result;
  }
  CallArguments call("pack", stream, out, x);
  const OneOrMany sources(call, "x", x, BorrowMode::read);
  const MoveOptions options{.stream = call.stream(),
                            .window = range_of(window),
                            .wire_type = to_wire_type(wire_dtype),
                            .checked = checked,
                            .threads = threads,
                            .disjoint = disjoint};
  const Contents contents = contents_of(call, sources.all(), options);

  nb::object result = nb::borrow(out);
  if (result.is_none() && !call.arrays().empty()) {
    const nb::object dtype =
        contents.opaque != nullptr ? nb::none() : nb::cast(name(contents.type));
    result = package().allocate_beside(call.arrays().front().owner(), dtype, contents.bytes);
  }
  const bool is_own = result.is_none();
  if (is_own) result = allocate_own(call, contents.bytes);
  const View packed = call.borrow("out", result, BorrowMode::write);
  require_holds(call, "out", packed, contents);

  // dtpack's own buffer knows no stream with which a consumer could be ordered.
  const bool must_finish = is_own && call.is_on_gpu();
  const bool leaves_gaps =
      out.is_none() && std::ranges::any_of(sources.all(), [](const View& view) {
        const detail::Selection* selection = detail::ViewAccess::selection(view);
        return selection != nullptr && selection->count;
      });
  call.run_move(contents.bytes, [&] {
    // A new buffer would show, in the places of unused indices, whatever its memory last held.
    if (leaves_gaps && packed.size() > 0) {
      std::byte* const start = detail::ViewAccess::lowest_pointer(packed);
      call.is_on_gpu() ? device::clear(start, packed.size(), options.stream)
                       : static_cast<void>(std::fill_n(start, packed.size(), std::byte{0}));
    }
    sources.one() ? pack(*sources.one(), packed, options) : pack(sources.all(), packed, options);
    if (must_finish) dtpack::synchronize(options.stream);
  });
  return result;
}

void unpack_arrays(nb::handle buf, nb::handle y, nb::handle op, nb::handle wire_dtype,
                   const ByteWindow& window, nb::handle stream, int threads, bool atomic,
                   bool checked, bool disjoint) {
  MoveOptions options{.window = range_of(window),
                      .op = to_op("unpack", op),
                      .atomic = atomic,
                      .checked = checked,
                      .threads = threads,
                      .disjoint = disjoint};
  if (wire_dtype.is_none() && !window && try_plain_unpack(buf, y, options)) return;
  CallArguments call("unpack", stream, y, buf);
  const OneOrMany destinations(call, "y", y, BorrowMode::write);
  const View packed = call.borrow("buf", buf, BorrowMode::read);
  options.stream = call.stream();
  options.wire_type = to_wire_type(wire_dtype);
  call.require_arithmetic(destinations.all(), options.op);
  require_holds(call, "buf", packed, contents_of(call, destinations.all(), options));
  call.run_move(packed.size(), [&] {
    destinations.one() ? unpack(packed, *destinations.one(), options)
                       : unpack(packed, destinations.all(), options);
  });
}

/// Without an op it is a copy.
void move_between(nb::handle src, nb::handle dst, std::optional<Op> op, nb::handle weights,
                  nb::handle stream, MoveOptions options) {
  if (weights.is_none() && try_plain_copy(src, dst, op, options)) return;
  CallArguments call(op ? "accumulate" : "copy", stream, dst, src);
  const View source = call.borrow("src", src, BorrowMode::read);
  const View destination = call.borrow("dst", dst, BorrowMode::write);
  if (opaque_dtype(element_of(source)) != nullptr) {
    call.require_same_dtype(source, destination, "");
  } else if (!options.convert) {
    call.require_same_dtype(source, destination, "; convert=True converts floating point");
  }
  if (op) call.require_arithmetic(std::span(&destination, 1), *op);
  std::optional<View> factors;
  if (!weights.is_none())
    options.weights = &factors.emplace(call.borrow("weights", weights, BorrowMode::read));
  options.stream = call.stream();
  call.run_move(source.size(), [&] {
    op ? accumulate(source, destination, *op, options) : copy(source, destination, options);
  });
}

void copy_arrays(nb::handle src, nb::handle dst, bool convert, const ByteWindow& window,
                 nb::handle stream, int threads, bool checked, bool disjoint) {
  move_between(src, dst, std::nullopt, nb::none(), stream,
               {.window = range_of(window),
                .convert = convert,
                .checked = checked,
                .threads = threads,
                .disjoint = disjoint});
}

void accumulate_arrays(nb::handle src, nb::handle dst, nb::handle op, bool convert,
                       const ByteWindow& window, nb::handle stream, int threads, bool atomic,
                       bool checked, bool disjoint, nb::handle weights) {
  move_between(src, dst, to_op("accumulate", op), weights, stream,
               {.window = range_of(window),
                .convert = convert,
                .atomic = atomic,
                .checked = checked,
                .threads = threads,
                .disjoint = disjoint});
}

}  // namespace

void bind_moves(nb::module_& module) {
  const auto window = "window"_a = nb::none();
  const auto stream = "stream"_a = nb::none();
  const auto threads = "threads"_a = 1;
  const auto checked = "checked"_a = false;
  const auto disjoint = "disjoint"_a = false;
  module.def("pack", &pack_arrays, "x"_a, "out"_a = nb::none(), nb::kw_only(),
             "wire_dtype"_a = nb::none(), window, stream, threads, checked, disjoint,
             "Writes an array, or a list of them, to a dense buffer in row-major order.\n\n"
             "Returns `out`, or else a new one-dimensional array of x's framework.");
  module.def("unpack", &unpack_arrays, "buf"_a, "y"_a, "op"_a.none() = "replace", nb::kw_only(),
             "wire_dtype"_a = nb::none(), window, stream, threads, "atomic"_a = false, checked,
             disjoint, "Writes or combines a packed buffer into an array, or a list of them.");
  module.def("copy", &copy_arrays, "src"_a, "dst"_a, nb::kw_only(), "convert"_a = false, window,
             stream, threads, checked, disjoint,
             "Copies the elements of `src` to those of `dst`, in row-major order.");
  module.def("accumulate", &accumulate_arrays, "src"_a, "dst"_a, "op"_a.none() = "sum",
             nb::kw_only(), "convert"_a = false, window, stream, threads, "atomic"_a = false,
             checked, disjoint, "weights"_a = nb::none(),
             "Combines the elements of `src` into those of `dst`, in row-major order.\n\n"
             "A sum into `indexed(...)` may take `weights`, a factor for each index.");
  module.def(
      "prepare",
      [](nb::handle x) {
        CallArguments call("prepare", nb::none(), x);
        const View view = call.borrow("x", x, BorrowMode::read);
        call.run([&] { prepare(view); });
      },
      "x"_a, "Does the work of a first use now, so that moves of `x` can be captured in a graph.");
  module.def(
      "synchronize",
      [](nb::handle given) {
        const Stream chosen = to_stream(given);
        {
          const nb::gil_scoped_release release;
          dtpack::synchronize(chosen);
        }
        release_finished();
      },
      "stream"_a, "Waits for `stream`, and raises if a kernel has met an index out of range.");
  module.def(
      "release_cached_memory",
      [] {
        release_finished();
        const nb::gil_scoped_release release;
        release_cached_memory();
      },
      "Lets go of arrays whose GPU work is done, and of buffers that are kept for reuse.");
}

}  // namespace dtpack::python
