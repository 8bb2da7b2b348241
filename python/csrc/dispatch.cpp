// Python's Dispatch. Like the collectives, it takes every argument as a handle and converts it
// itself, since what nanobind refuses on one rank would leave the others waiting.
#include "dtpack/dispatch.hpp"

#include "comm/patterns/dispatch_routes.hpp"
#include "python/csrc/communicator.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/refusal.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;
using detail::ViewAccess;
using nb::handle;

constexpr const char* set_up_name = "Dispatch";
constexpr const char* forward_name = "Dispatch.forward";
constexpr const char* backward_name = "Dispatch.backward";

/// The bins or the weights. A list or a range is first copied by `converter`, of `_tables`.
View borrow_table(CallArguments& call, const char* name, handle table, const char* converter) {
  if (!is_list(table) && !PyRange_Check(table.ptr()))
    return call.borrow(name, table, BorrowMode::read);
  const nb::object convert = nb::module_::import_("dtpack._tables").attr(converter);
  return call.borrow(name, convert(nb::str("{}: {}").format(call.name(), name), table),
                     BorrowMode::read);
}

/// A new array for `rows` rows like those of `array`, whose view is `view`.
nb::object allocate_rows(const CallArguments& call, handle array, const View& view,
                         std::int64_t rows) {
  const auto dimensions = ViewAccess::dimensions(view);
  nb::list shape;
  shape.append(rows);
  for (std::size_t d = 1; d < dimensions.size(); ++d) shape.append(dimensions[d].count);
  nb::object made = package().empty_like(array, nb::tuple(shape));
  if (made.is_none()) {
    call.raise(PyExc_TypeError, std::string("dtpack cannot make a result of the class ") +
                                    nb::inst_name(array).c_str() + "; pass one as out");
  }
  return made;
}

/// The same for an array or a list of them.
nb::object allocate_results(const CallArguments& call, handle x, const OneOrMany& sources,
                            std::int64_t rows) {
  if (const std::optional<View>& source = sources.one())
    return allocate_rows(call, x, *source, rows);
  nb::list results;
  for (const View& source : sources.all())
    results.append(allocate_rows(call, x[results.size()], source, rows));
  return results;
}

/// Borrows `out`, which has an array of the same dtype for each of the `sources`.
OneOrMany borrow_out(CallArguments& call, handle out, const char* source_name,
                     const OneOrMany& sources) {
  OneOrMany destinations(call, "out", out, BorrowMode::write);
  if (sources.one().has_value() != destinations.one().has_value())
    call.raise(PyExc_TypeError,
               source_name + std::string(" and out must both be lists, or neither"));
  const Views from = sources.all();
  const Views to = destinations.all();
  if (from.size() != to.size()) {
    call.raise(PyExc_ValueError, source_name + (" has " + std::to_string(from.size())) +
                                     " arrays, but out has " + std::to_string(to.size()));
  }
  for (std::size_t i = 0; i < from.size(); ++i) call.require_same_dtype(from[i], to[i], "");
  return destinations;
}

/// Raises on all ranks that are in the call `name`, if they agree first or it is the set-up.
[[noreturn]] void refuse_call(const Communicator& comm, const char* name, const Refusal& refusal,
                              bool checked) {
  if (std::string_view(name) != set_up_name) refusal.raise_on_all_ranks(comm, name, checked);
  const Comm& library_comm = comm.get();
  try {
    run_interruptibly([&] { detail::refuse_dispatch(library_comm, refusal.cause(), checked); });
  } catch (const Refusal::Cause&) {  // NOLINT(*-empty-catch): it is raised below, as Python's own.
  }
  refusal.raise();
}

/// Gives what `convert` has read of the call's own arguments, or else refuses the call.
template <class Convert>
auto convert_or_refuse(const Communicator& comm, const char* name, bool checked,
                       const Convert& convert) {
  try {
    return convert();
  } catch (const std::exception&) {
    refuse_call(comm, name, Refusal::of_current_exception(), checked);
  }
}

Dispatch make_dispatch(const Communicator& comm, handle bins, handle bins_per_rank, handle stream,
                       handle checked) {
  CallArguments call(set_up_name, stream, bins);
  DispatchOptions options;
  const View view = convert_or_refuse(comm, set_up_name, checked.is(Py_True), [&] {
    options.bins_per_rank = call.to_int64("bins_per_rank", bins_per_rank);
    options.checked = call.to_flag("checked", checked);
    return borrow_table(call, "bins", bins, "integers");
  });
  options.stream = call.stream();
  std::optional<Dispatch> made;
  comm.start(call, [&](const Comm& library_comm) { made.emplace(library_comm, view, options); });
  return std::move(*made);  // NOLINT(*-unchecked-optional-access): `start` has made it, or thrown.
}

class BoundDispatch {
 public:
  BoundDispatch(const Communicator& comm, Dispatch dispatch)
      : comm_(nb::find(comm)), dispatch_(std::move(dispatch)) {}

  [[nodiscard]] const Communicator& communicator() const {
    return *nb::inst_ptr<Communicator>(comm_);
  }

  [[nodiscard]] nb::list counts() const {
    nb::list all;
    for (const std::int64_t count : dispatch_.counts()) all.append(count);
    return all;
  }

  [[nodiscard]] std::int64_t rows() const { return dispatch_.rows(); }

  [[nodiscard]] std::int64_t source_rows() const {
    return detail::DispatchAccess::routes(dispatch_).rows;
  }

  [[nodiscard]] BoundDispatch flattened() const {
    return {communicator(), detail::DispatchAccess::flattened(dispatch_)};
  }

  void refuse(handle error) const {
    convert_or_refuse(communicator(), "Dispatch call", false, [&] {
      PyErr_SetObject(error.type().ptr(), error.ptr());
      throw nb::python_error();
    });
  }

  nb::object forward(handle x, handle out, handle stream, handle checked) {
    const ExclusiveUse use(is_in_use_, "Dispatch");
    CallArguments call(forward_name, stream, out, x);
    nb::object result = nb::borrow(out);
    const Sides sides = convert_or_refuse(communicator(), forward_name, checked.is(Py_True), [&] {
      OneOrMany sources(call, "x", x, BorrowMode::read);
      if (out.is_none()) result = allocate_results(call, x, sources, rows());
      OneOrMany destinations = borrow_out(call, result, "x", sources);
      convert_options(call, stream, checked);
      return Sides{std::move(sources), std::move(destinations)};
    });
    const CollectiveOptions options{call.stream(), checked.is(Py_True)};
    communicator().start(call, [&](const Comm&) {
      dispatch_.forward(sides.sources.all(), sides.destinations.all(), options);
    });
    // To raise the failure of dropped work now would lose a result that only this call holds.
    if (!out.is_none()) communicator().end_call();
    return result;
  }

  nb::object backward(handle y, handle out, handle weights, handle stream, handle checked) {
    const ExclusiveUse use(is_in_use_, "Dispatch");
    CallArguments call(backward_name, stream, out, y);
    std::optional<View> factors;
    const Sides sides = convert_or_refuse(communicator(), backward_name, checked.is(Py_True), [&] {
      OneOrMany sources(call, "y", y, BorrowMode::read);
      OneOrMany destinations = borrow_out(call, out, "y", sources);
      call.require_arithmetic(sources.all(), Op::sum);
      call.require_arithmetic(destinations.all(), Op::sum);
      if (!weights.is_none()) factors.emplace(borrow_table(call, "weights", weights, "floats"));
      convert_options(call, stream, checked);
      return Sides{std::move(sources), std::move(destinations)};
    });
    const BackwardOptions options{call.stream(), factors ? &*factors : nullptr,
                                  checked.is(Py_True)};
    communicator().run(call, [&](const Comm&) {
      dispatch_.backward(sides.sources.all(), sides.destinations.all(), options);
    });
    return nb::borrow(out);
  }

 private:
  struct Sides {
    OneOrMany sources;
    OneOrMany destinations;
  };

  void convert_options(CallArguments& call, handle stream, handle checked) const {
    static_cast<void>(call.to_flag("checked", checked));
    if (call.arrays().empty() && communicator().is_nccl())
      call.use_stream(communicator().stream_for(stream, nb::none()));
  }

  nb::object comm_;
  Dispatch dispatch_;
  bool is_in_use_ = false;
};

/// For arguments that do not fit the signature of `method`.
[[noreturn]] void refuse_signature(const Communicator& comm, const char* call, const char* method,
                                   const nb::args& args, const nb::kwargs& kwargs) {
  refuse_call(comm, call,
              Refusal::of_signature(call, nb::type<BoundDispatch>().attr(method), args, kwargs),
              kwargs.get("checked", nb::none()).is(Py_True));
}

auto refusing_overload(const char* call, const char* method) {
  return [=](const BoundDispatch& self, const nb::args& args, const nb::kwargs& kwargs) {
    refuse_signature(self.communicator(), call, method, args, kwargs);
  };
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  const char* const refuses = "Raises TypeError, and makes the other ranks raise too.";
  const auto stream = "stream"_a = nb::none();
  const auto checked = "checked"_a.none() = false;
  nb::class_<BoundDispatch>(
      module, "Dispatch",
      "Sends rows to places that are chosen at run time: particles to their owners, or tokens to "
      "experts. Every call is collective.")
      .def(
          "__init__",
          [](BoundDispatch* self, const Communicator& given, handle bins, handle bins_per_rank,
             handle given_stream, handle is_checked) {
            const bool is_plain_list = is_list(bins) || PyRange_Check(bins.ptr());
            const Communicator& comm = is_plain_list ? given : given.for_collective(bins);
            new (self) BoundDispatch(
                comm, make_dispatch(comm, bins, bins_per_rank, given_stream, is_checked));
          },
          "comm"_a, "bins"_a.none(), "bins_per_rank"_a.none() = 1, nb::kw_only(), stream, checked,
          "`bins` is [n] or [n, k] integers, which name the bins that each of n rows goes to; -1 "
          "sends nothing. Bin b lives on rank b // bins_per_rank.")
      .def(
          "__init__",
          [](BoundDispatch* /*self*/, handle comm, const nb::args& args, const nb::kwargs& kwargs) {
            refuse_signature(to_communicator(set_up_name, comm).for_collective(args, kwargs),
                             set_up_name, "__init__", args, kwargs);
          },
          "comm"_a.none(), "args"_a, "kwargs"_a, refuses)
      .def_prop_ro("counts", &BoundDispatch::counts,
                   "How many rows arrive in each of this rank's bins, as a list of integers.")
      .def_prop_ro("rows", &BoundDispatch::rows, "The sum of `counts`.")
      .def_prop_ro("_source_rows", &BoundDispatch::source_rows, "How many rows the bins had.")
      .def("_flattened", &BoundDispatch::flattened,
           "What the same bins would give as one column. It is not collective.")
      .def("_refuse", &BoundDispatch::refuse, "error"_a,
           "Takes this rank's place in `forward` or `backward`, and raises on all ranks.")
      .def("forward", &BoundDispatch::forward, "x"_a.none(), "out"_a = nb::none(), nb::kw_only(),
           stream, checked,
           "Sends the rows of an array, or of a list of them, to their bins.\n\n"
           "Those that arrive are ordered by bin, source rank and row. Returns `out`, whose first "
           "rows they fill, or else new arrays of x's framework, dtype and device.")
      .def("forward", refusing_overload(forward_name, "forward"), refuses)
      .def("backward", &BoundDispatch::backward, "y"_a.none(), "out"_a.none(),
           "weights"_a = nb::none(), nb::kw_only(), stream, checked,
           "Adds each row of `y`, times its weight, to the row of `out` that it came from.\n\n"
           "`weights` has the shape of the bins. Both sides may be lists. Returns `out`.")
      .def("backward", refusing_overload(backward_name, "backward"), refuses);
}

}  // namespace dtpack::python
