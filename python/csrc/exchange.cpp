#include "python/csrc/exchange.hpp"

#include <algorithm>

#include "comm/refusal.hpp"
#include "python/csrc/package.hpp"

namespace dtpack::python {

BoundExchange::BoundExchange(const Communicator& comm, CallArguments& call, ExchangeArrays arrays,
                             const ExchangeViews& views,
                             const std::function<Exchange(const Comm&)>& set_up, const void* field)
    : Waitable(comm, false), given_(std::move(arrays)), field_(field) {
  given_.sources.note(views.sources);
  given_.destinations.note(views.destinations);
  if (!call.arrays().empty()) stream_source_ = nb::borrow(call.arrays().back().owner());
  call.set_up_only();
  comm.start(call, [&](const Comm& library_comm) { exchange_ = set_up(library_comm); });
  arrays_ = call.take_arrays();
}

BoundExchange::~BoundExchange() {  // NOLINT(*-exception-escape)
  if (!comm_.is_valid() || !exchange_) return;
  arrays_.splice(arrays_.end(), running_);
  const Comm& comm = communicator().unchecked();
  if (is_in_flight_ && !communicator().is_nccl()) {
    drop_in_flight(comm, std::move(*exchange_), std::move(arrays_), {.is_overdue = is_overdue_});
  } else {
    discard(comm, std::move(*exchange_), std::move(arrays_));
  }
}

BoundExchange BoundExchange::reversed(nb::handle op) {
  ExchangeArrays arrays = given_.reversed();
  CallArguments call("Exchange.reversed", nb::none(), arrays.destinations.objects(),
                     arrays.sources.objects());
  ExchangeViews views;
  Op chosen = Op::replace;
  std::optional<ExclusiveUse> use;
  try {
    use.emplace(is_in_use_, "Exchange");
    views = borrow_as_set_up(call, arrays);
    chosen = to_op(call.name(), op);
    call.require_arithmetic(views.destinations, chosen);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(communicator(), "Exchange", true);
  }
  const auto set_up = [&](const Comm&) { return library().reversed(chosen); };
  return {communicator(), call, std::move(arrays), views, set_up, field_};
}

void BoundExchange::start(nb::handle held, nb::handle wanted, nb::handle fields,
                          nb::handle stream) {
  held = first_argument("Exchange.start", held, fields);
  CallArguments call = make_call("Exchange.start", held, wanted, stream);
  const std::optional<ExchangeViews> others = borrow_for_run(call, held, wanted, stream);
  const ExclusiveUse use(is_in_use_, "Exchange");
  launch(call, others);
  running_ = call.take_arrays();
}

void BoundExchange::run(nb::handle held, nb::handle wanted, nb::handle fields, nb::handle timeout,
                        nb::handle stream) {
  held = first_argument("Exchange.run", held, fields);
  WaitOptions options;
  try {
    if (!timeout.is_none()) options = to_wait_options(timeout, stream);
  } catch (const std::exception&) {
    refuse_start(Refusal::of_current_exception());
  }
  CallArguments call = make_call("Exchange.run", held, wanted, stream);
  const std::optional<ExchangeViews> others = borrow_for_run(call, held, wanted, stream);
  const ExclusiveUse use(is_in_use_, "Exchange");
  launch(call, others);
  if (communicator().is_nccl()) options.stream = call.stream();
  // As in any blocking call, the arrays are locked only if the transfer may outlive it.
  try {
    advance(library(), [&](Exchange& exchange) {
      exchange.wait(options);
      return true;
    });
  } catch (...) {
    running_ = call.take_arrays();
    throw;
  }
  running_.clear();
  keep_for_next_run(call.take_unlocked_arrays());
  communicator().end_call();
}

void BoundExchange::refuse_start(const Refusal& refusal) {
  const ExclusiveUse use(is_in_use_, "Exchange");
  static_cast<void>(communicator().get());
  try {
    run_interruptibly([&] { detail::ExchangeAccess::refuse_start(library(), refusal.cause()); });
  } catch (const Refusal::Cause&) {  // NOLINT(*-empty-catch): it is raised below.
  }
  refusal.raise();
}

template <class Step>
bool BoundExchange::complete(const Step& step) {
  const ExclusiveUse use(is_in_use_, "Exchange");
  const bool was_in_flight = is_in_flight_;
  try {
    if (!advance(library(), step)) return false;
  } catch (const Error&) {
    // The arrays stay, since a send that the failure has abandoned may still read them.
    if (was_in_flight && !is_in_flight_) mark_written(running_);
    throw;
  }
  if (was_in_flight) {
    Arrays used = std::exchange(running_, {});
    finish_transfer("Exchange.wait", used);
    keep_for_next_run(std::move(used));
  }
  communicator().end_call();
  return true;
}

void BoundExchange::wait(nb::handle timeout, nb::handle stream) {
  const WaitOptions options = to_wait_options(timeout, stream);
  complete([&](Exchange& exchange) {
    exchange.wait(options);
    return true;
  });
}

bool BoundExchange::test() {
  return complete([](Exchange& exchange) { return exchange.test(); });
}

nb::handle BoundExchange::first_argument(const char* name, nb::handle held, nb::handle fields) {
  if (fields.is_none()) return held;
  const bool is_halo = given_.form == ExchangeForm::fields;
  if (is_halo && held.is_none()) return fields;
  try {
    CallArguments(name, nb::none(), fields)
        .raise(PyExc_TypeError, is_halo ? "'fields' is given both by position and as a keyword"
                                        : "only a plan from halo takes 'fields'");
  } catch (const std::exception&) {
    refuse_start(Refusal::of_current_exception());
  }
}

CallArguments BoundExchange::make_call(const char* name, nb::handle held, nb::handle wanted,
                                       nb::handle stream) const {
  if (given_.form == ExchangeForm::fields) std::swap(held, wanted);
  return {name, stream, wanted.is_none() ? given_.destinations.objects() : wanted,
          held.is_none() ? given_.sources.objects() : held};
}

std::optional<ExchangeViews> BoundExchange::borrow_for_run(CallArguments& call, nb::handle held,
                                                           nb::handle wanted, nb::handle stream) {
  std::optional<ExchangeViews> others;
  try {
    // Borrowing anew orders the stream after each array's producer.
    if (!held.is_none() || !wanted.is_none()) {
      others = borrow_others(call, held, wanted);
    } else if (!call.borrow_again(last_run_)) {
      borrow_as_set_up(call, given_);
    }
    if (call.arrays().empty() && communicator().is_nccl())
      call.use_stream(communicator().stream_for(stream, nb::none()));
  } catch (const std::exception&) {
    refuse_start(Refusal::of_current_exception());
  }
  return others;
}

ExchangeViews BoundExchange::borrow_as_set_up(CallArguments& call,
                                              const ExchangeArrays& arrays) const {
  ExchangeViews views = arrays.borrow(call);
  call.require_same_layouts(arrays_);
  arrays.sources.require_noted_addresses(call, views.sources);
  arrays.destinations.require_noted_addresses(call, views.destinations);
  return views;
}

ExchangeViews BoundExchange::borrow_others(CallArguments& call, nb::handle held,
                                           nb::handle wanted) const {
  const auto borrow = [&](const ArrayList& planned, const char* name, nb::handle others,
                          BorrowMode access) {
    return others.is_none() ? planned.borrow(call, access)
                            : planned.borrow_others(call, name, others, access);
  };
  if (given_.form == ExchangeForm::regions)
    call.raise(PyExc_TypeError, "only a plan from redistribute or halo runs on other arrays");
  if (given_.form == ExchangeForm::boxes) {
    return {borrow(given_.sources, "held", held, BorrowMode::read),
            borrow(given_.destinations, "wanted", wanted, BorrowMode::write)};
  }
  if (!wanted.is_none())
    call.raise(PyExc_TypeError, "a halo takes one argument: a field, or a list or dict of them");
  return {{}, borrow(given_.destinations, "fields", held, BorrowMode::write)};
}

void BoundExchange::launch(CallArguments& call, const std::optional<ExchangeViews>& others) {
  // `wait` asks this array's framework for its stream, so any array of that class will do.
  if (communicator().is_nccl() && !call.arrays().empty()) {
    const nb::handle array = call.arrays().back().owner();
    if (!array.type().is(stream_source_.type())) stream_source_ = nb::borrow(array);
  }
  const StartOptions options{.stream = call.stream()};
  communicator().start(call, [&](const Comm&) {
    if (given_.form == ExchangeForm::regions) {
      const std::array fields{const_cast<void*>(field_)};
      library().start(List<void*>(fields), options);
    } else if (!others) {
      library().start(options);
    } else if (given_.form == ExchangeForm::boxes) {
      library().start(Views(others->sources), Views(others->destinations), options);
    } else {
      library().start(Views(others->destinations), options);
    }
  });
  is_in_flight_ = true;
  is_overdue_ = false;
  runs_on_others_ = others.has_value();
}

void BoundExchange::keep_for_next_run(Arrays used) {
  if (runs_on_others_ || !std::ranges::all_of(used, &BorrowedArray::is_plain)) return;
  for (BorrowedArray& array : used) array.unlock_memory();
  last_run_.swap(used);
}

namespace {

using namespace nb::literals;

/// One side of a hand-made exchange.
struct RegionList {
  ArrayList arrays;
  std::vector<View> views;
  std::vector<Region> regions;
};

/// To the library the regions are one field, and lie at their distances from `field`. That is the
/// first of them that holds data.
RegionList borrow_regions(CallArguments& call, const char* name, nb::handle list, BorrowMode access,
                          const void*& field) {
  RegionList side;
  nb::list arrays;
  for (const Message& message : borrow_messages(call, name, list, access)) {
    if (message.tag) call.raise(PyExc_TypeError, "a region is (tensor, peer), without a tag");
    const View& view = message.view;
    if (field == nullptr && view.size() > 0) field = view.data();
    const std::intptr_t offset =
        reinterpret_cast<std::intptr_t>(view.data()) - reinterpret_cast<std::intptr_t>(field);
    side.regions.push_back({message.peer, call.describing_errors([&] { return view.type(); }),
                            view.size() > 0 ? offset : 0});
    arrays.append(list[side.views.size()][0]);
    side.views.push_back(view);
  }
  side.arrays = ArrayList::of_arrays(call, name, arrays);
  return side;
}

/// It takes its options as the caller gave them, so that a bad one is refused on all ranks.
void set_up_regions(BoundExchange* self, const Communicator& given, nb::handle sends,
                    nb::handle receives, nb::handle op, nb::handle max_scratch_bytes,
                    nb::handle route, nb::handle checked, nb::handle convert) {
  const Communicator& comm = given.for_set_up("Exchange", sends, receives);
  CallArguments call("Exchange", nb::none(), receives, sends);
  RegionList outgoing;
  RegionList incoming;
  const void* field = nullptr;
  ExchangeOptions options;
  try {
    outgoing = borrow_regions(call, "sends", sends, BorrowMode::read, field);
    incoming = borrow_regions(call, "receives", receives, BorrowMode::write, field);
    options.op = to_op(call.name(), op);
    call.require_arithmetic(incoming.views, options.op);
    options.max_scratch_bytes = call.to_int64("max_scratch_bytes", max_scratch_bytes);
    options.route = to_route(call.to_text("route", route));
    options.checked = call.to_flag("checked", checked);
    options.convert = call.to_flag("convert", convert);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(comm, "Exchange", true);
  }
  const bool is_on_gpu = call.arrays().empty() ? comm.is_nccl() : call.is_on_gpu();
  options.memory = is_on_gpu ? Memory::device : Memory::host;
  const auto set_up = [&](const Comm& library_comm) {
    return Exchange(library_comm, outgoing.regions, incoming.regions, options);
  };
  new (self) BoundExchange(
      comm, call, {ExchangeForm::regions, std::move(outgoing.arrays), std::move(incoming.arrays)},
      {std::move(outgoing.views), std::move(incoming.views)}, set_up, field);
}

Refusal misfit(const char* call, const char* method, const nb::args& args,
               const nb::kwargs& kwargs) {
  return Refusal::of_signature(call, nb::type<BoundExchange>().attr(method), args, kwargs);
}

// Each collective method has a second overload, for what does not fit its signature.
constexpr const char* refuses = "Raises TypeError, and makes the other ranks raise too.";

template <auto method, class... Keywords>
void bind_start(nb::class_<BoundExchange>& exchange, const char* name, const char* call,
                const char* doc, const Keywords&... keywords) {
  exchange
      .def(name, method, "held"_a = nb::none(), "wanted"_a = nb::none(), nb::kw_only(),
           "fields"_a = nb::none(), keywords..., "stream"_a = nb::none(), doc)
      .def(
          name,
          [name, call](BoundExchange& self, const nb::args& args, const nb::kwargs& kwargs) {
            self.refuse_start(misfit(call, name, args, kwargs));
          },
          refuses);
}

}  // namespace

void bind_exchange(nb::module_& module) {
  const auto op = "op"_a.none() = "replace";
  nb::class_<BoundExchange> exchange(module, "Exchange",
                                     "Transfers between views, set up once and run many times.");
  exchange
      .def("__init__", &set_up_regions, "comm"_a, "sends"_a.none(), "receives"_a.none(), op,
           nb::kw_only(), "max_scratch_bytes"_a.none() = ExchangeOptions().max_scratch_bytes,
           "route"_a.none() = "automatic", "checked"_a.none() = false, "convert"_a.none() = false,
           "It is collective. Each region is (tensor, peer).")
      .def(
          "__init__",
          [](BoundExchange* /*self*/, nb::handle given_comm, const nb::args& args,
             const nb::kwargs& kwargs) {
            const Communicator& comm =
                to_communicator("Exchange", given_comm).for_set_up("Exchange", args, kwargs);
            misfit("Exchange", "__init__", args, kwargs).raise_on_all_ranks(comm, "Exchange", true);
          },
          "comm"_a.none(), "args"_a, "kwargs"_a, refuses)
      .def("reversed", &BoundExchange::reversed, op,
           "The exchange that sends what this one receives. It is collective.")
      .def(
          "reversed",
          [](const BoundExchange& self, const nb::args& args, const nb::kwargs& kwargs) {
            misfit("Exchange.reversed", "reversed", args, kwargs)
                .raise_on_all_ranks(self.communicator(), "Exchange", true);
          },
          refuses)
      .def("wait", &BoundExchange::wait, "timeout"_a = nb::none(), "stream"_a = nb::none(),
           "Ends the run, as Request.wait does.")
      .def("test", &BoundExchange::test,
           "Does what needs no waiting for a peer, and says whether the run is complete.");
  bind_start<&BoundExchange::start>(
      exchange, "start", "Exchange.start",
      "Begins to move the data.\n\n"
      "For this run only, a plan from `redistribute` takes other arrays of the same layouts, with "
      "or without their origins. One from `halo` takes other `fields`, also as its first "
      "argument.");
  bind_start<&BoundExchange::run>(exchange, "run", "Exchange.run", "`start`, and then `wait`.",
                                  "timeout"_a = nb::none());
  bind_patterns(module);
}

}  // namespace dtpack::python
