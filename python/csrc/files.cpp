// Python's `read_all` and `write_all`. They take their options as the caller gave them, so that a
// bad one is refused on all ranks.
#include "python/csrc/files.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/patterns/box_table.hpp"
#include "dtpack/constructors.hpp"
#include "python/csrc/exchange_arrays.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/refusal.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;
using detail::describe_index;

struct FileArguments {
  nb::handle array, file, layout, shape, origin, offset_bytes, stream, max_scratch_bytes, checked;
};

/// Where in the file this rank's elements lie.
struct PlaceInFile {
  Type layout = contiguous(0, byte);
  /// What the ranks must agree on, in words. It is empty on a rank that has no elements.
  std::string global_array{};
  /// If this rank has the global array's last record, and that ends in padding: its last byte.
  std::optional<std::int64_t> last_padding_byte{};
};

/// What a rank tells the others of its `PlaceInFile`.
struct StatedPlace {
  std::uint64_t hash = 0;
  std::array<char, 160> text{};
  std::int64_t has_last_padding = 0;
};

const FileFunctions& functions_for(const char* call, const Communicator& comm) {
  const nb::object found = package().libraries.attr("file_functions")();
  if (found.is_none())
    detail::fail(ErrorCode::unsupported, call, ": it needs a Comm over MPI, made from mpi4py's");
  const auto& functions = *static_cast<const FileFunctions*>(nb::cast<nb::capsule>(found).data());
  const Comm& library_comm = comm.get();
  run_interruptibly([&] { functions.require_mpi(call, library_comm); });
  return functions;
}

decltype(FileCall::file) to_file(const CallArguments& call, nb::handle file) {
  const nb::object found = package().libraries.attr("path_or_handle")(call.name(), file);
  if (!nb::isinstance<nb::bytes>(found)) return nb::cast<std::uintptr_t>(found);
  const nb::bytes path(found);
  return std::string(path.c_str(), path.size());
}

std::vector<std::int64_t> to_index(const CallArguments& call, const char* name, nb::handle value,
                                   const View& view) {
  const std::optional<std::vector<std::int64_t>> index = to_integers(value);
  if (!index) {
    call.raise(PyExc_TypeError,
               name + std::string(" must be integers of 64 bits, not ") + nb::repr(value).c_str());
  }
  if (index->size() != detail::ViewAccess::dimensions(view).size()) {
    call.raise(PyExc_ValueError, name + (" is " + describe_index(*index)) +
                                     ", but needs one number for each dimension of " +
                                     detail::describe_shape(view));
  }
  return *index;
}

/// A record keeps its padding, as in NumPy's own files. The gaps of a `View` are not its own.
Type element_in_file(nb::handle array, const View& view) {
  nb::object whole = nb::borrow(array);
  while (whole.type().is(package().indexed_class)) whole = whole.attr("x");
  const Type& element = element_of(view);
  return whole.type().is(package().view_class) ? contiguous(element.size(), byte) : element;
}

PlaceInFile place_as_box(const CallArguments& call, const FileArguments& given, const View& view,
                         std::int64_t offset_bytes) {
  std::vector<std::int64_t> lengths(detail::ViewAccess::dimensions(view).size());
  for (std::size_t d = 0; d < lengths.size(); ++d) lengths[d] = detail::length_of(view, d);
  const auto shape = given.shape.is_none() ? lengths : to_index(call, "shape", given.shape, view);
  if (given.origin.is_none() && shape != lengths) {
    call.raise(PyExc_TypeError, "give origin, the index of the array's first element within " +
                                    describe_index(shape));
  }
  const auto origin = given.origin.is_none() ? std::vector<std::int64_t>(lengths.size())
                                             : to_index(call, "origin", given.origin, view);
  for (std::size_t d = 0; d < lengths.size(); ++d) {
    if (origin[d] >= 0 && shape[d] >= lengths[d] && origin[d] <= shape[d] - lengths[d]) continue;
    call.raise(PyExc_ValueError, "the box with origin " + describe_index(origin) + " and shape " +
                                     describe_index(lengths) +
                                     " reaches outside the global shape " + describe_index(shape));
  }
  const Type element = element_in_file(given.array, view);
  PlaceInFile place{shape.empty() ? element : subarray(shape, lengths, origin, element)};
  if (!given.shape.is_none()) {
    place.global_array = "shape " + describe_index(shape) + " from byte " +
                         std::to_string(offset_bytes) + ", with " +
                         std::to_string(element.extent()) + "-byte elements of " + dtype_name(view);
  }
  const std::int64_t after_data =
      place.layout.extent() - place.layout.true_lb() - place.layout.true_extent();
  if (after_data > 0 && after_data < element.extent())
    place.last_padding_byte = place.layout.extent() - 1;
  return place;
}

PlaceInFile place_in_file(const CallArguments& call, const FileArguments& given, const View& view,
                          std::int64_t offset_bytes) {
  if (!given.layout.is_none() && !(given.shape.is_none() && given.origin.is_none()))
    call.raise(PyExc_TypeError, "give either a layout, or shape and origin");
  if (given.shape.is_none() && !given.origin.is_none())
    call.raise(PyExc_TypeError, "origin needs shape, which is that of the global array");
  PlaceInFile place;
  if (!given.layout.is_none()) {
    if (nb::isinstance<nb::tuple>(given.layout))
      call.raise(PyExc_TypeError, "layout must be a Type; give a global shape as shape=");
    place.layout = to_type(given.layout);
  } else if (view.size() > 0) {
    place = place_as_box(call, given, view, offset_bytes);
  }
  if (view.size() > 0 && given.shape.is_none()) place.global_array = "no shape";
  return place;
}

/// Ranks with different ideas of the global array would scramble it, and perhaps never overlap.
/// @returns whether any rank has a `last_padding_byte`.
bool require_same_global_array(const char* call, const Comm& comm, const PlaceInFile& place) {
  StatedPlace own{.hash = std::hash<std::string>()(place.global_array),
                  .has_last_padding = place.last_padding_byte ? 1 : 0};
  place.global_array.copy(own.text.data(), own.text.size() - 1);
  const std::vector<StatedPlace> all =
      detail::all_gather_records(detail::CommAccess::state(comm), call, own);
  const auto has_elements = [](const StatedPlace& stated) { return stated.text[0] != '\0'; };
  const auto first = std::ranges::find_if(all, has_elements);
  for (auto other = first; other != all.end(); ++other) {
    if (!has_elements(*other) || other->hash == first->hash) continue;
    detail::fail(ErrorCode::mismatch, call, ": the ranks disagree on the global array: rank ",
                 first - all.begin(), " gives ", first->text.data(), ", but rank ",
                 other - all.begin(), " ", other->text.data());
  }
  return std::ranges::any_of(all, [](const auto& stated) { return stated.has_last_padding != 0; });
}

void transfer_file(const Communicator& comm, bool writes, const FileArguments& given) {
  const char* const name = writes ? "write_all" : "read_all";
  const FileFunctions& functions = functions_for(name, comm);
  CallArguments call(name, given.stream, given.array);
  View view(nullptr, byte, 0, {.memory = Memory::host});
  FileCall file_call{.writes = writes};
  PlaceInFile place;
  try {
    file_call.file = to_file(call, given.file);
    if (is_list(given.array))
      call.raise(PyExc_TypeError, "it takes one array; give its place as shape= and origin=");
    if (!given.array.is_none()) {
      view = writes ? call.borrow("x", given.array, BorrowMode::read)
                    : call.borrow("out", given.array, BorrowMode::write);
    }
    file_call.stream = call.stream();
    file_call.offset_bytes = call.to_int64("offset_bytes", given.offset_bytes);
    file_call.max_scratch_bytes = call.to_int64("max_scratch_bytes", given.max_scratch_bytes);
    file_call.checked = call.to_flag("checked", given.checked);
    place = place_in_file(call, given, view, file_call.offset_bytes);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(comm, name, true);
  }
  comm.run(call, [&](const Comm& library_comm) {
    const bool ends_in_padding = require_same_global_array(name, library_comm, place);
    functions.transfer(library_comm, view, place.layout, file_call);
    if (!writes || !ends_in_padding) return;
    // Without this byte the file would end inside the last record, which NumPy then leaves out.
    const std::byte zero{};
    const std::int64_t count = place.last_padding_byte ? 1 : 0;
    file_call.offset_bytes =
        detail::Checked{name}.add(file_call.offset_bytes, place.last_padding_byte.value_or(0));
    functions.transfer(library_comm, View(&zero, byte, count, {.memory = Memory::host}),
                       contiguous(count, byte), file_call);
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  using nb::handle;
  const auto bind = [&](const char* name, const auto& function, const auto& first,
                        const auto& second, const char* doc) {
    module.def(name, function, "comm"_a, first, second, "layout"_a = nb::none(), nb::kw_only(),
               "shape"_a = nb::none(), "origin"_a = nb::none(), "offset_bytes"_a.none() = 0,
               "stream"_a = nb::none(), "max_scratch_bytes"_a.none() = std::int64_t{64} << 20,
               "checked"_a.none() = false, doc);
    refuse_misfits(module, name);
  };
  bind(
      "write_all",
      [](const Communicator& comm, handle x, handle file, handle layout, handle shape,
         handle origin, handle offset_bytes, handle stream, handle scratch, handle checked) {
        transfer_file(comm, true,
                      {x, file, layout, shape, origin, offset_bytes, stream, scratch, checked});
      },
      "x"_a.none(), "file"_a.none(),
      "Writes each rank's `x` to its place in one file, through MPI-IO. It is collective.\n\n"
      "The file holds a global array of `shape` in row-major order, and `origin` is the global "
      "index of the first element of `x`. Or `layout` is a Type of offsets in the file. `file` is "
      "a path or an mpi4py File. A rank with nothing to write gives None for `x`.");
  bind(
      "read_all",
      [](const Communicator& comm, handle file, handle out, handle layout, handle shape,
         handle origin, handle offset_bytes, handle stream, handle scratch, handle checked) {
        transfer_file(comm, false,
                      {out, file, layout, shape, origin, offset_bytes, stream, scratch, checked});
      },
      "file"_a.none(), "out"_a.none(),
      "Fills each rank's `out` from its place in one file, through MPI-IO. It is collective.\n\n"
      "The arguments are those of `write_all`, but the ranks' parts may overlap.");
}

}  // namespace dtpack::python
