// The calls that send and receive. Each makes the same call to MPI with the staged bytes, so MPI
// matches, orders and progresses the message, and checks the peer, the tag and the communicator.
// After the program's own error handler MPICH returns success, and leaves the request or the status
// unwritten. So both start out empty.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

/// Calls MPI with a buffer for its first three arguments.
template <class Count, class Address, class... Rest>
int call_with(int (*call)(Address, Count, MPI_Datatype, Rest...), const Buffer& buffer,
              std::type_identity_t<Rest>... rest) {
  return call(buffer.address, static_cast<Count>(buffer.count), buffer.datatype, rest...);
}

/// Passes what it can before anything is built for `staged`.
template <auto call, auto staged, class Address, class Count, class... Rest>
[[gnu::noinline]] int screened(Address data, Count count, MPI_Datatype datatype, int peer, int tag,
                               MPI_Comm comm, Rest... rest) {
  return reporting(comm, [&] {
    const Outcome outcome = Message::screen(count, datatype, peer);
    if (outcome == Outcome::handled)
      return staged({data, count, datatype}, peer, tag, comm, rest...);
    return Orphans::drain(counted(outcome, call(data, count, datatype, peer, tag, comm, rest...)));
  });
}

/// Most messages are for MPI, and the shortest take a few hundred nanoseconds. They jump there.
template <auto call, auto staged, class Address, class Count, class... Rest>
int dispatch(Address data, Count count, MPI_Datatype datatype, Rest... rest) {
  if (is_surely_for_mpi(datatype) && !may_count && !Orphans::any()) {
    return call(data, count, datatype, rest...);
  }
  return screened<call, staged>(data, count, datatype, rest...);
}

template <auto call>
[[gnu::noinline]] int send(const Buffer& buffer, int peer, int tag, MPI_Comm comm) {
  const Message message(Role::send, buffer, peer, comm);
  const int code = call_with(call, message.wire(), peer, tag, comm);
  return Orphans::drain(counted(message.outcome(), code));
}

/// Posts a receive into device memory if its message is here already, so that it needs no guard.
/// Returns MPI's code unless it is not.
std::optional<int> post_if_arrived(Message& message, int peer, int tag, MPI_Comm comm,
                                   MPI_Request* request) {
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Status probed{};
  int is_here = 0;
  const int code = PMPI_Improbe(peer, tag, comm, &is_here, &matched, &probed);
  if (code != MPI_SUCCESS) return code;
  if (is_here == 0) return std::nullopt;
  message.expect(probed, comm);
  return call_with(PMPI_Imrecv, message.wire(), &matched, request);
}

template <auto call, Role role, bool is_persistent>
[[gnu::noinline]] int post(const Buffer& buffer, int peer, int tag, MPI_Comm comm,
                           MPI_Request* request) {
  // This has all the memory that it will need, since nothing may fail once MPI uses its buffer.
  Tracker tracker(role, buffer, peer, comm, is_persistent);
  Message& message = tracker.message();
  if (message.is_staged() && request != nullptr) *request = MPI_REQUEST_NULL;
  std::optional<int> code;
  if (role == Role::receive) {
    if (!is_persistent && request != nullptr && message.guard_needs_host())
      code = post_if_arrived(message, peer, tag, comm, request);
    if (!code) message.guard();
  }
  if (!code) code = call_with(call, message.wire(), peer, tag, comm, request);
  counted(message.outcome(), *code);
  if (*code == MPI_SUCCESS && message.is_staged() && request != nullptr)
    std::move(tracker).track(*request);
  return *code;
}

/// Runs `call`, which receives `message` and takes a status.
template <class Call>
int deliver(const Message& message, MPI_Comm comm, MPI_Status* status, const Call& call) {
  if (!message.is_staged()) return call(status);
  MPI_Status own{};
  if (status == MPI_STATUS_IGNORE) status = &own;
  if (status == nullptr) return call(status);
  // Even if this fails, a message that a probe has matched must be received.
  PMPI_Status_set_elements(status, MPI_BYTE, 0);
  const int code = call(status);
  return reporting(comm, [&] {
    if (has_completed(code)) message.finish(*status);
    return code;
  });
}

int probe_and_receive(Message& message, int peer, int tag, MPI_Comm comm, MPI_Status* status) {
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Status probed{};
  const int code = PMPI_Mprobe(peer, tag, comm, &matched, &probed);
  if (code != MPI_SUCCESS) return code;
  message.expect(probed, comm);
  return deliver(message, comm, status, [&](MPI_Status* out) {
    return call_with(PMPI_Mrecv, message.wire(), &matched, out);
  });
}

template <auto call>
[[gnu::noinline]] int receive(const Buffer& buffer, int peer, int tag, MPI_Comm comm,
                              MPI_Status* status) {
  Message message(Role::receive, buffer, peer, comm);
  int code = MPI_SUCCESS;
  if (message.prefers_probe()) {
    code = probe_and_receive(message, peer, tag, comm, status);
  } else {
    message.guard();
    code = deliver(message, comm, status, [&](MPI_Status* out) {
      return call_with(call, message.wire(), peer, tag, comm, out);
    });
  }
  return Orphans::drain(counted(message.outcome(), code));
}

/// MPI_Sendrecv in its parts, so that a receive into device memory can probe.
int send_and_probe(const Message& outgoing, int to, int send_tag, Message& incoming, int from,
                   int receive_tag, MPI_Comm comm, MPI_Status* status) {
  // A bad peer or tag to receive from must be refused before anything is sent.
  int is_here = 0;
  int code = PMPI_Iprobe(from, receive_tag, comm, &is_here, MPI_STATUS_IGNORE);
  MPI_Request request = MPI_REQUEST_NULL;
  if (code == MPI_SUCCESS)
    code = call_with(PMPI_Isend, outgoing.wire(), to, send_tag, comm, &request);
  if (code != MPI_SUCCESS) return code;
  code = probe_and_receive(incoming, from, receive_tag, comm, status);
  const int sent = PMPI_Wait(&request, MPI_STATUS_IGNORE);
  return code != MPI_SUCCESS ? code : sent;
}

template <auto call, class Count>
int send_and_receive(const Buffer& source, int to, int send_tag, const Buffer& destination,
                     int from, int receive_tag, MPI_Comm comm, MPI_Status* status) {
  const Message outgoing(Role::send, source, to, comm);
  Message incoming(Role::receive, destination, from, comm);
  int code = MPI_SUCCESS;
  if (std::is_same_v<Count, int> && incoming.guard_needs_host()) {
    code = send_and_probe(outgoing, to, send_tag, incoming, from, receive_tag, comm, status);
  } else {
    incoming.guard();
    const Buffer in = incoming.wire();
    code = deliver(incoming, comm, status, [&](MPI_Status* out) {
      return call_with(call, outgoing.wire(), to, send_tag, in.address,
                       static_cast<Count>(in.count), in.datatype, from, receive_tag, comm, out);
    });
  }
  return Orphans::drain(counted(std::min(outgoing.outcome(), incoming.outcome()), code));
}

}  // namespace
}  // namespace dtpack::pmpi

namespace pmpi = dtpack::pmpi;

#define DTPACK_DEFINE_SEND(name, Count)                                                           \
  int MPI_##name(const void* data, Count count, MPI_Datatype datatype, int peer, int tag,         \
                 MPI_Comm comm) {                                                                 \
    return pmpi::dispatch<PMPI_##name, pmpi::send<PMPI_##name>>(data, count, datatype, peer, tag, \
                                                                comm);                            \
  }

#define DTPACK_DEFINE_POST(name, Address, Count, role, is_persistent)                             \
  int MPI_##name(Address data, Count count, MPI_Datatype datatype, int peer, int tag,             \
                 MPI_Comm comm, MPI_Request* request) {                                           \
    return pmpi::dispatch<PMPI_##name, pmpi::post<PMPI_##name, pmpi::Role::role, is_persistent>>( \
        data, count, datatype, peer, tag, comm, request);                                         \
  }

#define DTPACK_DEFINE_MODE(blocking, immediate, suffix, Count)           \
  DTPACK_DEFINE_SEND(blocking##suffix, Count)                            \
  DTPACK_DEFINE_POST(immediate##suffix, const void*, Count, send, false) \
  DTPACK_DEFINE_POST(blocking##_init##suffix, const void*, Count, persistent_send, true)

#define DTPACK_DEFINE_MESSAGES(suffix, Count)                                                    \
  DTPACK_DEFINE_MODE(Send, Isend, suffix, Count)                                                 \
  DTPACK_DEFINE_MODE(Bsend, Ibsend, suffix, Count)                                               \
  DTPACK_DEFINE_MODE(Ssend, Issend, suffix, Count)                                               \
  DTPACK_DEFINE_MODE(Rsend, Irsend, suffix, Count)                                               \
  DTPACK_DEFINE_POST(Irecv##suffix, void*, Count, receive, false)                                \
  DTPACK_DEFINE_POST(Recv_init##suffix, void*, Count, receive, true)                             \
  int MPI_Recv##suffix(void* data, Count count, MPI_Datatype datatype, int peer, int tag,        \
                       MPI_Comm comm, MPI_Status* status) {                                      \
    return pmpi::dispatch<PMPI_Recv##suffix, pmpi::receive<PMPI_Recv##suffix>>(                  \
        data, count, datatype, peer, tag, comm, status);                                         \
  }                                                                                              \
  int MPI_Sendrecv##suffix(const void* source, Count send_count, MPI_Datatype send_type, int to, \
                           int send_tag, void* destination, Count receive_count,                 \
                           MPI_Datatype receive_type, int from, int receive_tag, MPI_Comm comm,  \
                           MPI_Status* status) {                                                 \
    return pmpi::reporting(comm, [&] {                                                           \
      return pmpi::send_and_receive<PMPI_Sendrecv##suffix, Count>(                               \
          {source, send_count, send_type}, to, send_tag,                                         \
          {destination, receive_count, receive_type}, from, receive_tag, comm, status);          \
    });                                                                                          \
  }

DTPACK_DEFINE_MESSAGES(, int)
#if MPI_VERSION >= 4
DTPACK_DEFINE_MESSAGES(_c, MPI_Count)
#endif
