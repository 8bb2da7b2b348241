// Python's `redistribute` and `halo`. They take their options as the caller gave them, so that a
// bad one is refused on all ranks.
#include "dtpack/patterns.hpp"

#include <algorithm>

#include "comm/patterns/halo.hpp"
#include "python/csrc/exchange.hpp"
#include "python/csrc/package.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

/// None gives no values.
std::vector<std::int64_t> per_dimension(const CallArguments& call, const char* name,
                                        nb::handle value, const char* expected) {
  if (value.is_none()) return {};
  if (auto integers = to_integers(value)) return std::move(*integers);
  call.raise(PyExc_TypeError,
             name + (" must be " + std::string(expected)) + ", not " + nb::repr(value).c_str());
}

/// It takes 0 and 1 too, which is how mpi4py gives a communicator's periods.
std::vector<bool> to_periodic(const CallArguments& call, nb::handle value) {
  if (value.is_none()) return {};
  const auto flags = to_integers(value, true);
  if (flags && std::ranges::all_of(*flags, [](auto flag) { return flag == 0 || flag == 1; }))
    return {flags->begin(), flags->end()};
  call.raise(PyExc_TypeError,
             std::string("periodic must be True or False, or one for each dimension, not ") +
                 nb::repr(value).c_str());
}

BoundExchange plan_redistribute(const Communicator& given, nb::handle held, nb::handle wanted,
                                nb::handle op, nb::handle periods, nb::handle convert,
                                nb::handle max_scratch_bytes, nb::handle checked) {
  const Communicator& comm = given.for_set_up("redistribute", held, wanted);
  CallArguments call("redistribute", nb::none(), wanted, held);
  ExchangeArrays arrays{ExchangeForm::boxes};
  ExchangeViews views;
  std::vector<Box> held_boxes;
  std::vector<Box> wanted_boxes;
  RedistributeOptions options;
  try {
    arrays.sources = ArrayList::of_boxes(call, "held", held);
    arrays.destinations = ArrayList::of_boxes(call, "wanted", wanted);
    views = arrays.borrow(call);
    held_boxes = arrays.sources.boxes(views.sources);
    wanted_boxes = arrays.destinations.boxes(views.destinations);
    options.op = to_op(call.name(), op);
    call.require_arithmetic(views.destinations, options.op);
    options.periods = per_dimension(call, "periods", periods,
                                    "each dimension's global length where it wraps, or else 0");
    options.convert = call.to_flag("convert", convert);
    options.max_scratch_bytes = call.to_int64("max_scratch_bytes", max_scratch_bytes);
    options.checked = call.to_flag("checked", checked);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(comm, "redistribute", true);
  }
  const auto set_up = [&](const Comm& library_comm) {
    return redistribute(library_comm, held_boxes, wanted_boxes, options);
  };
  return {comm, call, std::move(arrays), views, set_up};
}

BoundExchange plan_halo(const Communicator& given, nb::handle fields, nb::handle grid,
                        nb::handle width, nb::handle periodic, nb::handle corners,
                        nb::handle max_scratch_bytes, nb::handle checked) {
  const Communicator& comm = given.for_set_up("halo", fields);
  CallArguments call("halo", nb::none(), fields);
  ExchangeArrays arrays{ExchangeForm::fields};
  ExchangeViews views;
  HaloOptions options;
  std::string names;
  try {
    arrays.destinations = ArrayList::of_arrays(call, "fields", fields);
    names = arrays.destinations.keys();
    views = arrays.borrow(call);
    options.grid = per_dimension(call, "grid", grid, "the number of ranks along each dimension");
    if (!width.is_none())
      options.width = per_dimension(call, "width", width, "an integer, or one for each dimension");
    options.periodic = to_periodic(call, periodic);
    options.corners = call.to_flag("corners", corners);
    options.max_scratch_bytes = call.to_int64("max_scratch_bytes", max_scratch_bytes);
    options.checked = call.to_flag("checked", checked);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(comm, "halo", true);
  }
  const auto set_up = [&](const Comm& library_comm) {
    return detail::halo_of_named_fields(library_comm, views.destinations, names, options);
  };
  return {comm, call, std::move(arrays), views, set_up};
}

}  // namespace

void bind_patterns(nb::module_& module) {
  const auto max_scratch_bytes = "max_scratch_bytes"_a.none() = ExchangeOptions().max_scratch_bytes;
  const auto checked = "checked"_a.none() = false;
  module.def("redistribute", &plan_redistribute, "comm"_a, "held"_a = nb::none(),
             "wanted"_a = nb::none(), "op"_a.none() = "replace", "periods"_a = nb::none(),
             "convert"_a.none() = false, nb::kw_only(), max_scratch_bytes, checked,
             "Plans the Exchange that fills each rank's `wanted` boxes from those that the ranks "
             "hold. It is collective.\n\n"
             "A box is (array, origin), where the origin is the global index of its first element. "
             "`held` and `wanted` are each a box, a list of boxes, or a dict of names to either.");
  refuse_misfits(module, "redistribute");
  module.def(
      "halo", &plan_halo, "comm"_a, "fields"_a.none(), "grid"_a = nb::none(), "width"_a.none() = 1,
      "periodic"_a = nb::none(), "corners"_a.none() = true, nb::kw_only(), max_scratch_bytes,
      checked,
      "Plans the Exchange that fills the ghost cells of `fields`, which include them. It is "
      "collective.\n\n"
      "`fields` is an array, a list of them, or a dict of names to either. `grid` places the ranks "
      "in row-major order. A Cartesian communicator supplies it, and `periodic` too.");
  refuse_misfits(module, "halo");
}

}  // namespace dtpack::python
