// Python's Exchange takes its regions as views. To the library they are one field, whose regions
// lie at their distances from the first view.
#include "dtpack/exchange.hpp"

#include <algorithm>

#include "comm/refusal.hpp"
#include "python/csrc/communicator.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/refusal.hpp"
#include "python/csrc/request.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

/// As the caller gave them, so that a bad one is refused on all ranks.
struct ExchangeKeywords {
  nb::object op;
  nb::object max_scratch_bytes;
  nb::object route;
  nb::object checked;
};

struct Pattern {
  std::vector<Message> sends;
  std::vector<Message> receives;

  /// Where each region's data is.
  [[nodiscard]] std::vector<const void*> addresses() const {
    std::vector<const void*> all;
    for (const auto* messages : {&sends, &receives}) {
      for (const Message& message : *messages)
        if (message.view.size() > 0) all.push_back(message.view.data());
    }
    return all;
  }
};

/// So that the caller's later changes to a list do not reach the exchange.
nb::object snapshot(nb::handle list) {
  if (!is_list(list)) return nb::borrow(list);
  nb::list items;
  for (const nb::handle item : list) items.append(is_list(item) ? nb::tuple(item) : item);
  return items;
}

class BoundExchange : public Waitable {
 public:
  BoundExchange(const Communicator& comm, nb::handle sends, nb::handle receives,
                ExchangeKeywords keywords)
      : Waitable(comm, false), keywords_(std::move(keywords)) {
    CallArguments call("Exchange", nb::none(), receives, sends);
    std::vector<Region> outgoing;
    std::vector<Region> incoming;
    ExchangeOptions options;
    try {
      sends_ = snapshot(sends);
      receives_ = snapshot(receives);
      const Pattern pattern = borrow(call);
      addresses_ = pattern.addresses();
      outgoing = regions_of(call, pattern.sends);
      incoming = regions_of(call, pattern.receives);
      options.op = to_op(call.name(), call.to_text("op", keywords_.op));
      for (const Message& message : pattern.receives)
        call.require_arithmetic(std::span(&message.view, 1), options.op);
      options.max_scratch_bytes = call.to_int64("max_scratch_bytes", keywords_.max_scratch_bytes);
      options.route = to_route(call.to_text("route", keywords_.route));
      options.checked = call.to_flag("checked", keywords_.checked);
    } catch (const std::exception&) {
      Refusal::of_current_exception().raise_on_all_ranks(comm, "Exchange", true);
    }
    const bool is_on_gpu = call.arrays().empty() ? comm.is_nccl() : call.is_on_gpu();
    options.memory = is_on_gpu ? Memory::device : Memory::host;
    if (!call.arrays().empty()) stream_source_ = nb::borrow(call.arrays().back().owner());
    call.set_up_only();
    comm.start(call, [&](const Comm& library_comm) {
      exchange_.emplace(library_comm, outgoing, incoming, options);
    });
    arrays_ = call.take_arrays();
  }
  BoundExchange(BoundExchange&&) = default;
  ~BoundExchange() {  // NOLINT(*-exception-escape): only for lack of memory
    if (!comm_.is_valid() || !exchange_) return;
    arrays_.splice(arrays_.end(), running_);
    const Comm& comm = communicator().unchecked();
    if (is_in_flight_ && !communicator().is_nccl()) {
      drop_in_flight(comm, std::move(*exchange_), std::move(arrays_), {.is_overdue = is_overdue_});
    } else {
      discard(comm, std::move(*exchange_), std::move(arrays_));
    }
  }

  [[nodiscard]] BoundExchange reversed(nb::handle op) const {
    ExchangeKeywords keywords = keywords_;
    keywords.op = nb::borrow(op);
    return {communicator(), receives_, sends_, std::move(keywords)};
  }

  void start(nb::handle stream) {
    // Borrowing anew orders the stream after each array's producer.
    CallArguments call("Exchange.start", stream, receives_, sends_);
    try {
      if (!call.borrow_again(last_run_)) borrow_as_set_up(call);
      if (call.arrays().empty() && communicator().is_nccl())
        call.use_stream(communicator().stream_for(stream, nb::none()));
    } catch (const std::exception&) {
      refuse_start(Refusal::of_current_exception());
    }
    const ExclusiveUse use(is_in_use_, "Exchange");
    const std::array fields{field()};
    communicator().start(call,
                         [&](const Comm&) { library().start(fields, {.stream = call.stream()}); });
    is_in_flight_ = true;
    is_overdue_ = false;
    running_ = call.take_arrays();
  }

  [[noreturn]] void refuse_start(const Refusal& refusal) {
    const ExclusiveUse use(is_in_use_, "Exchange");
    static_cast<void>(communicator().get());
    try {
      run_interruptibly([&] { detail::ExchangeAccess::refuse_start(library(), refusal.cause()); });
    } catch (const Refusal::Cause&) {  // NOLINT(*-empty-catch): it is raised below.
    }
    refusal.raise();
  }

  void wait(nb::handle timeout, nb::handle stream) {
    const WaitOptions options = to_wait_options(timeout, stream);
    complete([&](Exchange& exchange) {
      exchange.wait(options);
      return true;
    });
  }

  bool test() {
    return complete([](Exchange& exchange) { return exchange.test(); });
  }

 private:
  /// Only the constructor sees none.
  Exchange& library() { return exchange_.value(); }  // NOLINT(*-unchecked-optional-access)

  template <class Step>
  bool complete(const Step& step) {
    const ExclusiveUse use(is_in_use_, "Exchange");
    const bool was_in_flight = is_in_flight_;
    try {
      if (!advance(library(), step)) return false;
    } catch (const Error&) {
      // The arrays stay, since a send that the failure has abandoned may still read them.
      if (was_in_flight && !is_in_flight_) mark_written(running_);
      throw;
    }
    if (was_in_flight) finish_run();
    communicator().end_call();
    return true;
  }

  void finish_run() {
    Arrays used = std::exchange(running_, {});
    finish_transfer("Exchange.wait", used);
    if (!std::ranges::all_of(used, &BorrowedArray::is_plain)) return;
    for (BorrowedArray& array : used) array.unlock_memory();
    last_run_.swap(used);
  }

  [[nodiscard]] void* field() const {
    return addresses_.empty() ? nullptr : const_cast<void*>(addresses_.front());
  }

  Pattern borrow(CallArguments& call) const {
    return {borrow_messages(call, "sends", sends_, BorrowMode::read),
            borrow_messages(call, "receives", receives_, BorrowMode::write)};
  }

  void borrow_as_set_up(CallArguments& call) const {
    const Pattern pattern = borrow(call);
    call.require_same_layouts(arrays_);
    if (pattern.addresses() != addresses_)
      call.raise(PyExc_ValueError, "a View has been given another offset since the set-up");
  }

  [[nodiscard]] std::vector<Region> regions_of(const CallArguments& call,
                                               const std::vector<Message>& messages) const {
    std::vector<Region> regions;
    for (const auto& [view, peer, tag] : messages) {
      if (tag) call.raise(PyExc_TypeError, "a region is (tensor, peer), without a tag");
      const std::intptr_t offset =
          reinterpret_cast<std::intptr_t>(view.data()) - reinterpret_cast<std::intptr_t>(field());
      const View& region = view;
      regions.push_back({peer, call.describing_errors([&] { return region.type(); }),
                         view.size() > 0 ? offset : 0});
    }
    return regions;
  }

  nb::object sends_;
  nb::object receives_;
  ExchangeKeywords keywords_;
  std::vector<const void*> addresses_;
  Arrays arrays_;
  Arrays running_;   ///< As the last start borrowed them, with its stream.
  Arrays last_run_;  ///< The same once that run has ended, if they are all plain.
  std::optional<Exchange> exchange_;
};

Refusal misfit(const char* call, const char* method, const nb::args& args,
               const nb::kwargs& kwargs) {
  return Refusal::of_signature(call, nb::type<BoundExchange>().attr(method), args, kwargs);
}

}  // namespace

void bind_exchange(nb::module_& module) {
  // Each collective method has a second overload, for what does not fit its signature.
  const char* const refuses = "Raises TypeError, and makes the other ranks raise too.";
  const auto op = "op"_a.none() = "replace";
  nb::class_<BoundExchange>(module, "Exchange",
                            "Transfers between fixed views, set up once and run many times.")
      .def(
          "__init__",
          [](BoundExchange* self, const Communicator& comm, nb::handle sends, nb::handle receives,
             nb::object op_name, nb::object max_scratch_bytes, nb::object route,
             nb::object checked) {
            new (self) BoundExchange(comm, sends, receives,
                                     {std::move(op_name), std::move(max_scratch_bytes),
                                      std::move(route), std::move(checked)});
          },
          "comm"_a, "sends"_a.none(), "receives"_a.none(), op, nb::kw_only(),
          "max_scratch_bytes"_a.none() = ExchangeOptions().max_scratch_bytes,
          "route"_a.none() = "automatic", "checked"_a.none() = false,
          "It is collective. Each region is (tensor, peer).")
      .def(
          "__init__",
          [](BoundExchange* /*self*/, const Communicator& comm, const nb::args& args,
             const nb::kwargs& kwargs) {
            misfit("Exchange", "__init__", args, kwargs).raise_on_all_ranks(comm, "Exchange", true);
          },
          "comm"_a, "args"_a, "kwargs"_a, refuses)
      .def("reversed", &BoundExchange::reversed, op,
           "The exchange that sends what this one receives. It is collective.")
      .def(
          "reversed",
          [](const BoundExchange& self, const nb::args& args, const nb::kwargs& kwargs) {
            misfit("Exchange.reversed", "reversed", args, kwargs)
                .raise_on_all_ranks(self.communicator(), "Exchange", true);
          },
          refuses)
      .def("start", &BoundExchange::start, nb::kw_only(), "stream"_a = nb::none(),
           "Begins to move the regions.")
      .def(
          "start",
          [](BoundExchange& self, const nb::args& args, const nb::kwargs& kwargs) {
            self.refuse_start(misfit("Exchange.start", "start", args, kwargs));
          },
          refuses)
      .def("wait", &BoundExchange::wait, "timeout"_a = nb::none(), "stream"_a = nb::none(),
           "Ends the run, as Request.wait does.")
      .def("test", &BoundExchange::test,
           "Does what needs no waiting for a peer, and says whether the run is complete.");
}

}  // namespace dtpack::python
