// The calls that send and receive. Each makes the same call to MPI with the staged bytes, so MPI
// matches, orders and progresses the message, and checks the peer, the tag and the communicator.
// After the program's own error handler MPICH returns success, and leaves the request or the status
// unwritten. So both start out empty.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "pmpi/entry_points.hpp"
#include "pmpi/message.hpp"
#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

constexpr Use blocking_send{Access::read, CallKind::blocking};
constexpr Use blocking_receive{Access::write, CallKind::blocking};

/// Calls MPI with a buffer for its first three arguments.
template <class Count, class Address, class... Rest>
int call_with(MpiFunction<Address, Count, MPI_Datatype, Rest...> mpi, const Buffer& buffer,
              std::type_identity_t<Rest>... rest) {
  return mpi(buffer.address, static_cast<Count>(buffer.count), buffer.datatype, rest...);
}

int conclude_message(const char* function, const MessageChoice& chosen, Outcome outcome, int code) {
  return conclude(function, outcome, code, [&] {
    return chosen.is_persistent ? Traffic() : chosen.traffic(outcome == Outcome::handled);
  });
}

class MessageOperation final : public Operation {
 public:
  MessageOperation(const char* function, Kind kind, const MessageChoice& chosen)
      : Operation({function, kind, chosen.comm, chosen.is_persistent}), message(chosen) {}

  [[nodiscard]] bool is_staged() const override { return message.is_staged(); }

  Message message;

 private:
  void pack() override { message.start(); }
  bool refuses(MPI_Status& status) override { return message.refuses(status); }
  void unpack(const MPI_Status& status, int code) override { message.finish(status, code); }
};

/// Runs `call`, which posts the Message that it is given, and tracks the request.
int post(const char* function, Operation::Kind kind, const MessageChoice& chosen,
         MPI_Request* request, const auto& call) {
  const auto operation = std::make_shared<MessageOperation>(function, kind, chosen);
  Tracker tracker(operation);
  Message& message = operation->message;
  if (request != nullptr) *request = MPI_REQUEST_NULL;
  const int code = call(message);
  if (code == MPI_SUCCESS && request != nullptr) {
    if (chosen.is_persistent && settings().stats)
      operation->set_traffic(chosen.traffic(message.is_staged()));
    std::move(tracker).track(*request);
  }
  return conclude_message(function, chosen, message.outcome(), code);
}

/// Runs `call`, which receives `message` and takes a status.
int deliver(const Message& message, MPI_Comm comm, MPI_Status* status, const auto& call) {
  if (!message.is_staged()) return call(status);
  MPI_Status own{};
  if (status == MPI_STATUS_IGNORE) status = &own;
  if (status == nullptr) return call(status);
  // Even if this fails, a message that a probe has matched must be received.
  PMPI_Status_set_elements(status, MPI_BYTE, 0);
  const int code = call(status);
  return reporting(comm, [&] {
    const bool is_refused = code == MPI_SUCCESS && message.refuses(*status);
    message.finish(*status, code);
    return is_refused ? raise_as_mpich(comm, MPI_ERR_TYPE) : code;
  });
}

/// Posts a receive into device memory if its message is here already, so that it needs no guard.
/// Returns MPI's code unless it is not.
std::optional<int> post_if_arrived(Message& message, int peer, int tag, MPI_Comm comm,
                                   MPI_Request* request) {
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Status probed{};
  int is_here = 0;
  const int code = DTPACK_MPI(MPI_Improbe)(peer, tag, comm, &is_here, &matched, &probed);
  if (code != MPI_SUCCESS) return code;
  if (is_here == 0) return std::nullopt;
  message.expect(probed, comm);
  return call_with(DTPACK_MPI(MPI_Imrecv), message.wire(), &matched, request);
}

int probe_and_receive(Message& message, int peer, int tag, MPI_Comm comm, MPI_Status* status) {
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Status probed{};
  const int code = DTPACK_MPI(MPI_Mprobe)(peer, tag, comm, &matched, &probed);
  if (code != MPI_SUCCESS) return code;
  message.expect(probed, comm);
  return deliver(message, comm, status, [&](MPI_Status* out) {
    return call_with(DTPACK_MPI(MPI_Mrecv), message.wire(), &matched, out);
  });
}

// Each kind of call below has two functions. `choose` takes the arguments that follow the buffer,
// and decides. `run` makes the call for a buffer that is handled.

struct BlockingSend {
  static constexpr CallKind kind = CallKind::blocking;

  static MessageChoice choose(const Buffer& buffer, int peer, int /*tag*/, MPI_Comm comm) {
    return {blocking_send, buffer, peer, comm};
  }
  static int run(auto mpi, const MessageChoice& chosen, auto... envelope) {
    const Message message(chosen);
    const int code = call_with(mpi, message.wire(), envelope...);
    return conclude_message(mpi.name, chosen, message.outcome(), code);
  }
};

struct BlockingReceive {
  static constexpr CallKind kind = CallKind::blocking;

  static MessageChoice choose(const Buffer& buffer, int peer, int /*tag*/, MPI_Comm comm,
                              MPI_Status* /*status*/) {
    return {blocking_receive, buffer, peer, comm};
  }
  static int run(auto mpi, const MessageChoice& chosen, int peer, int tag, MPI_Comm comm,
                 MPI_Status* status) {
    Message message(chosen);
    int code = MPI_SUCCESS;
    if (message.prefers_probe()) {
      code = probe_and_receive(message, peer, tag, comm, status);
    } else {
      message.guard();
      code = deliver(message, comm, status, [&](MPI_Status* out) {
        return call_with(mpi, message.wire(), peer, tag, comm, out);
      });
    }
    return conclude_message(mpi.name, chosen, message.outcome(), code);
  }
};

template <Access access, bool is_persistent>
struct Posted {
  static constexpr CallKind kind = CallKind::request;

  static MessageChoice choose(const Buffer& buffer, int peer, int /*tag*/, MPI_Comm comm,
                              MPI_Request* /*request*/) {
    return {{access, kind}, buffer, peer, comm, is_persistent};
  }
  static int run(auto mpi, const MessageChoice& chosen, int peer, int tag, MPI_Comm comm,
                 MPI_Request* request) {
    return post(mpi.name, Operation::Kind::message, chosen, request, [&](Message& message) {
      if (access == Access::write) {
        if (!is_persistent && request != nullptr && message.guard_needs_host()) {
          if (const auto code = post_if_arrived(message, peer, tag, comm, request)) return *code;
        }
        message.guard();
      }
      return call_with(mpi, message.wire(), peer, tag, comm, request);
    });
  }
};

using ImmediateSend = Posted<Access::read, false>;
using ImmediateReceive = Posted<Access::write, false>;
using PersistentSend = Posted<Access::read, true>;
using PersistentReceive = Posted<Access::write, true>;

/// MPI_Mrecv and MPI_Imrecv. They name no communicator, so dtpack's own errors go to the world's.
struct MatchedReceive {
  static constexpr CallKind kind = CallKind::request;

  static MessageChoice choose(const Buffer& buffer, const MPI_Message* matched, void* /*result*/) {
    const bool has_peer =
        matched != nullptr && *matched != MPI_MESSAGE_NO_PROC && *matched != MPI_MESSAGE_NULL;
    return {
        {Access::write, kind}, buffer, has_peer ? MPI_ANY_SOURCE : MPI_PROC_NULL, MPI_COMM_WORLD};
  }
  static int run(auto mpi, const MessageChoice& chosen, MPI_Message* matched, MPI_Status* status) {
    Message message(chosen);
    message.guard();
    const int code = deliver(message, chosen.comm, status, [&](MPI_Status* out) {
      return call_with(mpi, message.wire(), matched, out);
    });
    return conclude_message(mpi.name, chosen, message.outcome(), code);
  }
  static int run(auto mpi, const MessageChoice& chosen, MPI_Message* matched,
                 MPI_Request* request) {
    return post(mpi.name, Operation::Kind::matched_receive, chosen, request, [&](Message& message) {
      message.guard();
      return call_with(mpi, message.wire(), matched, request);
    });
  }
};

MPI_Comm communicator_in(int /*peer*/, int /*tag*/, MPI_Comm comm, auto... /*result*/) {
  return comm;
}
MPI_Comm communicator_in(MPI_Message* /*matched*/, void* /*result*/) { return MPI_COMM_WORLD; }

template <class Call>
[[gnu::noinline]] int choose_and_run(auto* data, auto count, MPI_Datatype datatype, auto mpi,
                                     auto... rest) {
  const Buffer buffer(data, count, datatype);
  return reporting(communicator_in(rest...), [&] {
    const MessageChoice chosen = Call::choose(buffer, rest...);
    // The starts of a persistent request are counted even if it is not handled.
    if (chosen.choice.is_handled() || (chosen.is_persistent && settings().stats))
      return Call::run(mpi, chosen, rest...);
    const int code = call_with(mpi, buffer, rest...);
    return conclude_message(mpi.name, chosen, chosen.choice.outcome(), code);
  });
}

/// Most messages are for MPI, and the shortest take a few hundred nanoseconds. They jump there.
template <class Call>
[[gnu::always_inline]] inline int message_call(auto mpi, auto* data, auto count,
                                               MPI_Datatype datatype, auto... rest) {
  // A persistent request is made once for all its uses, so no count is too small to look at.
  constexpr bool is_persistent =
      std::is_same_v<Call, PersistentSend> || std::is_same_v<Call, PersistentReceive>;
  if (is_quiet() && is_surely_for_mpi(is_persistent ? -1 : count, datatype, Call::kind))
    return mpi(data, count, datatype, rest...);
  return choose_and_run<Call>(data, count, datatype, mpi, rest...);
}

/// The two halves of MPI_Sendrecv or MPI_Sendrecv_replace.
struct SendReceive {
  /// `sendrecv` is MPI's own. A staged message needs two buffers, even if the program gives one.
  template <class Count>
  int run(const char* function, auto sendrecv, bool replaces, const auto& leave_to_mpi) const {
    Outcome outcome = std::min(out.choice.outcome(), in.choice.outcome());
    const auto end = [&](int code, bool has_packed, bool has_unpacked) {
      return conclude(function, outcome, code,
                      [&] { return out.traffic(has_packed) + in.traffic(has_unpacked); });
    };
    if (outcome != Outcome::handled) return end(leave_to_mpi(), false, false);
    const Message outgoing(out);
    Message incoming(in);
    const bool probes = std::is_same_v<Count, int> && incoming.guard_needs_host();
    if (!probes) incoming.guard();
    outcome = std::min(outgoing.outcome(), incoming.outcome());
    if (replaces && !outgoing.is_staged() && out.data().count > 0) {
      outcome = outgoing.outcome();
      return end(leave_to_mpi(), false, false);
    }
    const auto exchange = [&](MPI_Status* result) {
      const Buffer wire = incoming.wire();
      return call_with(sendrecv, outgoing.wire(), out.peer, send_tag, wire.address,
                       static_cast<Count>(wire.count), wire.datatype, in.peer, receive_tag, in.comm,
                       result);
    };
    const int code =
        probes ? send_and_probe(outgoing, incoming) : deliver(incoming, in.comm, status, exchange);
    return end(code, outgoing.is_staged(), incoming.is_staged());
  }

  /// The call in its parts, so that a receive into device memory can probe.
  int send_and_probe(const Message& outgoing, Message& incoming) const {
    // A bad peer or tag to receive from must be refused before anything is sent.
    int is_here = 0;
    int code = DTPACK_MPI(MPI_Iprobe)(in.peer, receive_tag, in.comm, &is_here, MPI_STATUS_IGNORE);
    MPI_Request request = MPI_REQUEST_NULL;
    if (code == MPI_SUCCESS) {
      code =
          call_with(DTPACK_MPI(MPI_Isend), outgoing.wire(), out.peer, send_tag, out.comm, &request);
    }
    if (code != MPI_SUCCESS) return code;
    code = probe_and_receive(incoming, in.peer, receive_tag, in.comm, status);
    const int sent = DTPACK_MPI(MPI_Wait)(&request, MPI_STATUS_IGNORE);
    return code != MPI_SUCCESS ? code : sent;
  }

  MessageChoice out;
  int send_tag;
  MessageChoice in;
  int receive_tag;
  MPI_Status* status;
};

template <class Count>
int send_and_receive(auto mpi, const void* source, Count send_count, MPI_Datatype send_type, int to,
                     int send_tag, void* destination, Count receive_count,
                     MPI_Datatype receive_type, int from, int receive_tag, MPI_Comm comm,
                     MPI_Status* status) {
  const auto leave_to_mpi = [&] {
    return mpi(source, send_count, send_type, to, send_tag, destination, receive_count,
               receive_type, from, receive_tag, comm, status);
  };
  if (is_quiet() && is_surely_for_mpi(send_count, send_type, CallKind::blocking) &&
      is_surely_for_mpi(receive_count, receive_type, CallKind::blocking))
    return leave_to_mpi();
  return reporting(comm, [&] {
    const SendReceive call{
        {blocking_send, {source, send_count, send_type}, to, comm},
        send_tag,
        {blocking_receive, {destination, receive_count, receive_type}, from, comm},
        receive_tag,
        status};
    return call.run<Count>(mpi.name, mpi, false, leave_to_mpi);
  });
}

template <class Count>
int send_and_replace(auto mpi, void* data, Count count, MPI_Datatype datatype, int to, int send_tag,
                     int from, int receive_tag, MPI_Comm comm, MPI_Status* status) {
  const auto leave_to_mpi = [&] {
    return mpi(data, count, datatype, to, send_tag, from, receive_tag, comm, status);
  };
  if (is_quiet() && is_surely_for_mpi(count, datatype, CallKind::blocking)) return leave_to_mpi();
  return reporting(comm, [&] {
    const Buffer buffer(data, count, datatype);
    const SendReceive call{{blocking_send, buffer, to, comm},
                           send_tag,
                           {blocking_receive, buffer, from, comm},
                           receive_tag,
                           status};
#if MPI_VERSION >= 4
    if constexpr (!std::is_same_v<Count, int>)
      return call.run<Count>(mpi.name, DTPACK_MPI(MPI_Sendrecv_c), true, leave_to_mpi);
#endif
    return call.run<int>(mpi.name, DTPACK_MPI(MPI_Sendrecv), true, leave_to_mpi);
  });
}

}  // namespace
}  // namespace dtpack::pmpi

#define DTPACK_MESSAGE(f, n, Call) \
  DTPACK_INTERCEPT_COUNTED(f, n, dtpack::pmpi::message_call<dtpack::pmpi::Call>)

DTPACK_MESSAGE(MPI_Send, 6, BlockingSend)
DTPACK_MESSAGE(MPI_Bsend, 6, BlockingSend)
DTPACK_MESSAGE(MPI_Ssend, 6, BlockingSend)
DTPACK_MESSAGE(MPI_Rsend, 6, BlockingSend)
DTPACK_MESSAGE(MPI_Isend, 7, ImmediateSend)
DTPACK_MESSAGE(MPI_Ibsend, 7, ImmediateSend)
DTPACK_MESSAGE(MPI_Issend, 7, ImmediateSend)
DTPACK_MESSAGE(MPI_Irsend, 7, ImmediateSend)
DTPACK_MESSAGE(MPI_Send_init, 7, PersistentSend)
DTPACK_MESSAGE(MPI_Bsend_init, 7, PersistentSend)
DTPACK_MESSAGE(MPI_Ssend_init, 7, PersistentSend)
DTPACK_MESSAGE(MPI_Rsend_init, 7, PersistentSend)
DTPACK_MESSAGE(MPI_Recv, 7, BlockingReceive)
DTPACK_MESSAGE(MPI_Irecv, 7, ImmediateReceive)
DTPACK_MESSAGE(MPI_Recv_init, 7, PersistentReceive)
DTPACK_MESSAGE(MPI_Mrecv, 5, MatchedReceive)
DTPACK_MESSAGE(MPI_Imrecv, 5, MatchedReceive)
DTPACK_INTERCEPT_COUNTED(MPI_Sendrecv, 12, dtpack::pmpi::send_and_receive)
DTPACK_INTERCEPT_COUNTED(MPI_Sendrecv_replace, 9, dtpack::pmpi::send_and_replace)
