// Point-to-point calls.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/csrc/communicator.hpp"
#include "python/csrc/request.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

MessageOptions options_of(const CallArguments& call, int tag, bool checked, std::string_view route,
                          bool partial = false) {
  return {.stream = call.stream(),
          .tag = tag,
          .checked = checked,
          .route = to_route(route),
          .partial = partial};
}

/// Runs a blocking call, whose `receive` fills `statuses`. The dropped receives that came before
/// its own are complete too when it returns.
template <class Statuses, class Receive>
void run_receives(const Communicator& self, CallArguments& call, const Statuses& statuses,
                  const Receive& receive) {
  const std::uint64_t serial = next_serial();
  self.start(call, receive);
  for (const Status& status : statuses)
    deliver_earlier_receives(self.unchecked(), status, serial, WaitOptions());
  self.end_call();
}

/// The arguments of the four calls that move an array, or a list of them, to or from one peer.
struct MessageArguments {
  MessageArguments(const char* name, BorrowMode mode, nb::handle tensor, std::optional<int> rank,
                   int tag, nb::handle stream, bool checked, std::string_view route, bool partial)
      : call(name, stream, tensor),
        data(call, "tensor", tensor, mode),
        peer(rank.value_or(any_source)),
        options(options_of(call, tag, checked, route, partial)) {
    if (mode == BorrowMode::read && !rank)
      call.raise(PyExc_TypeError, "dst must be a rank, not None");
  }

  CallArguments call;
  OneOrMany data;
  int peer;
  MessageOptions options;
};

void send(const Communicator& self, MessageArguments& message) {
  self.run(message.call, [&](const Comm& comm) {
    message.data.visit([&](const auto& data) { comm.send(data, message.peer, message.options); });
  });
}

Status recv(const Communicator& self, MessageArguments& message) {
  Status status;
  run_receives(self, message.call, std::span(&status, 1), [&](const Comm& comm) {
    status = message.data.visit(
        [&](const auto& data) { return comm.recv(data, message.peer, message.options); });
  });
  return status;
}

PendingRequest isend(const Communicator& self, MessageArguments& message) {
  return {self, message.call, PendingRequest::Kind::send, [&](const Comm& comm) {
            return message.data.visit(
                [&](const auto& data) { return comm.isend(data, message.peer, message.options); });
          }};
}

PendingRequest irecv(const Communicator& self, MessageArguments& message) {
  return {self, message.call, PendingRequest::Kind::receive,
          [&](const Comm& comm) {
            return message.data.visit(
                [&](const auto& data) { return comm.irecv(data, message.peer, message.options); });
          },
          PostedReceive{message.peer, message.options.tag, next_serial()}};
}

template <auto transfer>
void bind_send(nb::class_<Communicator>& comm, const char* name, const char* doc) {
  comm.def(
      name,
      [name](const Communicator& self, nb::handle tensor, std::optional<int> dst, int tag,
             nb::handle stream, bool checked, std::string_view route) {
        MessageArguments message(name, BorrowMode::read, tensor, dst, tag, stream, checked, route,
                                 false);
        return transfer(self.for_arrays(tensor), message);
      },
      "tensor"_a, "dst"_a, "tag"_a = 0, nb::kw_only(), "stream"_a = nb::none(), "checked"_a = false,
      "route"_a = "automatic", doc);
}

template <auto transfer>
void bind_receive(nb::class_<Communicator>& comm, const char* name, const char* doc) {
  comm.def(
      name,
      [name](const Communicator& self, nb::handle tensor, std::optional<int> src, int tag,
             nb::handle stream, bool checked, std::string_view route, bool partial) {
        MessageArguments message(name, BorrowMode::write, tensor, src, tag, stream, checked, route,
                                 partial);
        return transfer(self.for_arrays(tensor), message);
      },
      "tensor"_a, "src"_a = nb::none(), "tag"_a = 0, nb::kw_only(), "stream"_a = nb::none(),
      "checked"_a = false, "route"_a = "automatic", "partial"_a = false, doc);
}

Status probe(const Communicator& self, std::optional<int> src, int tag) {
  CallArguments call("probe", nb::none(), nb::none());
  Status status;
  self.run(call, [&](const Comm& comm) { status = comm.probe(src.value_or(any_source), tag); });
  return status;
}

std::optional<Status> iprobe(const Communicator& self, std::optional<int> src, int tag) {
  CallArguments call("iprobe", nb::none(), nb::none());
  std::optional<Status> status;
  self.run(call, [&](const Comm& comm) { status = comm.iprobe(src.value_or(any_source), tag); });
  return status;
}

Status sendrecv(const Communicator& self, nb::handle tensor, int dst, nb::handle out,
                std::optional<int> src, int tag, nb::handle stream, bool checked,
                std::string_view route, bool partial) {
  CallArguments call("sendrecv", stream, out, tensor);
  const View source = call.borrow("tensor", tensor, BorrowMode::read);
  const View destination = call.borrow("out", out, BorrowMode::write);
  const MessageOptions options = options_of(call, tag, checked, route, partial);
  Status status;
  run_receives(self.for_arrays(tensor, out), call, std::span(&status, 1), [&](const Comm& comm) {
    status = comm.sendrecv(source, dst, destination, src.value_or(any_source), options);
  });
  return status;
}

std::vector<Status> group(const Communicator& self, nb::handle sends, nb::handle receives, int tag,
                          nb::handle stream, bool checked, std::string_view route, bool partial) {
  CallArguments call("group", stream, receives, sends);
  const std::vector<Message> outgoing = borrow_messages(call, "sends", sends, BorrowMode::read);
  const std::vector<Message> incoming =
      borrow_messages(call, "receives", receives, BorrowMode::write);
  const MessageOptions options = options_of(call, tag, checked, route, partial);
  std::vector<Status> statuses;
  run_receives(self.for_arrays(sends, receives), call, statuses,
               [&](const Comm& comm) { statuses = comm.group(outgoing, incoming, options); });
  return statuses;
}

}  // namespace

std::vector<Message> borrow_messages(CallArguments& call, const char* name, nb::handle list,
                                     BorrowMode access) {
  const auto refuse = [&](ArgumentName what, const char* shape) {
    call.raise(PyExc_TypeError, what.to_string() + " must be " + shape);
  };
  if (!is_list(list)) refuse(name, "a list of (tensor, peer)");
  std::vector<Message> messages;
  messages.reserve(nb::len(list));
  for (const nb::handle item : list) {
    const ArgumentName item_name(name, std::ssize(messages));
    const std::size_t length = is_list(item) ? nb::len(item) : 0;
    int peer = 0;
    std::optional<int> tag;
    if (length < 2 || length > 3 || !nb::try_cast(item[1], peer) ||
        (length == 3 && !nb::try_cast(item[2], tag))) {
      refuse(item_name, "a tensor and a rank");
    }
    messages.push_back({call.borrow(item_name, item[0], access), peer, tag});
  }
  return messages;
}

void bind_messages(nb::class_<Communicator>& comm) {
  bind_send<&send>(comm, "send",
                   "Returns when the tensor may be overwritten. A list is one message.");
  bind_receive<&recv>(
      comm, "recv",
      "Receives from `src`, or from any rank. The message must fill the tensor, unless `partial`.");
  bind_send<&isend>(comm, "isend", "Starts a send, which goes on if its Request is dropped.");
  bind_receive<&irecv>(comm, "irecv", "Starts a receive, which goes on if its Request is dropped.");
  comm.def("sendrecv", &sendrecv, "tensor"_a, "dst"_a, "out"_a, "src"_a = nb::none(), "tag"_a = 0,
           nb::kw_only(), "stream"_a = nb::none(), "checked"_a = false, "route"_a = "automatic",
           "partial"_a = false, "Sends `tensor` and receives `out` at once.")
      .def("probe", &probe, "src"_a = nb::none(), "tag"_a = 0,
           "Waits for a message, and describes it without receiving it.")
      .def("iprobe", &iprobe, "src"_a = nb::none(), "tag"_a = 0,
           "Like probe, but returns None rather than wait.")
      .def("group", &group, "sends"_a, "receives"_a, "tag"_a = 0, nb::kw_only(),
           "stream"_a = nb::none(), "checked"_a = false, "route"_a = "automatic",
           "partial"_a = false,
           "Makes several transfers together. Each is (tensor, peer) or (tensor, peer, tag).")
      .def(
          "explain",
          [](const Communicator& self, nb::handle tensor, std::string_view route) {
            CallArguments call("explain", nb::none(), tensor);
            const View view = call.borrow("tensor", tensor, BorrowMode::read);
            const MessageOptions options = options_of(call, 0, false, route);
            return call.describing_errors(
                [&] { return self.for_arrays(tensor).get().explain(view, options); });
          },
          "tensor"_a, nb::kw_only(), "route"_a = "automatic",
          "How send and recv would move the tensor: its plan, its route and any staging.");
}

}  // namespace dtpack::python
