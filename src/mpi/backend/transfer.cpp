#include "mpi/backend/transfer.hpp"

#include <limits>
#include <utility>

#include "base/quietly.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {
namespace {

/// What must hold while MPI works on a payload.
class CallScope {
 public:
  CallScope(const Payload& payload, const Envelope& envelope)
      : device_(payload.device()), errors_return_(envelope.communicator) {}

 private:
  device::DeviceGuard device_;
  ErrorsReturn errors_return_;
};

/// Ends a receive for which MPI's `function` has returned `code`.
Status deliver(const Payload& payload, std::string_view function, int code,
               const MPI_Status& status) {
  const Status message = received(function, code, status);
  if (!payload.takes(message.bytes)) payload.refuse(message);
  payload.after_receive(message.bytes);
  return message;
}

/// After a failure, since the sender of a matched message waits for it to be taken.
void discard(MPI_Message& message) noexcept {
  detail::quietly([&] {
    const MpiBuffer nowhere = guarded_buffer(nullptr, 0);
    MPI_Mrecv(nowhere.address, nowhere.count, nowhere.datatype, &message, MPI_STATUS_IGNORE);
  });
}

/// Where a message that a probe has matched is to go. One that the payload does not take is
/// noted in `refused`, and dropped. MPI must not see that as a truncation unless its errors return,
/// so the message then goes whole into `overflow`.
MpiBuffer accept(Payload& payload, const Envelope& from, MPI_Message& message,
                 const MPI_Status& status, std::optional<Status>& refused,
                 std::optional<device::QueuedScratch>& overflow) {
  try {
    const std::int64_t bytes = bytes_in(status);
    if (payload.takes(bytes)) {
      payload.expect(status.MPI_SOURCE == from.own_rank);
      return payload.wire();
    }
    refused = Status{status.MPI_SOURCE, status.MPI_TAG, bytes};
    const bool errors_return =
        policy.matched_receives_use_own_handler && !errors_reach_handler(from.communicator);
    if (bytes == 0 || errors_return) return guarded_buffer(nullptr, 0);
    return dense_buffer(overflow.emplace(bytes, Memory::host, std::nullopt).data(), bytes);
  } catch (...) {
    discard(message);
    throw;
  }
}

/// Learns the message's length first, so that one that fits needs no guard.
Status probe_and_receive(Payload& payload, const Envelope& from) {
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status{};
  DTPACK_MPI_CALL(MPI_Mprobe, from.peer, from.tag, from.communicator, &message, &status);
  std::optional<device::QueuedScratch> overflow;
  std::optional<Status> refused;
  const MpiBuffer wire = accept(payload, from, message, status, refused, overflow);
  const int code = MPI_Mrecv(wire.address, wire.count, wire.datatype, &message, &status);
  if (refused) payload.refuse(*refused);
  return deliver(payload, "MPI_Mrecv", code, status);
}

void prepare_send(Payload& payload, const Envelope& to) {
  if (to.peer == to.own_rank) payload.send_to_own_rank();
  payload.before_send();
}

/// What fails here does so before a message has been taken.
void prepare_receive(Payload& payload, const Envelope& from) {
  if (from.peer == from.own_rank || from.peer == any_source) payload.admit_own_rank();
  payload.expect(from.peer == from.own_rank);
  // Staging may yet fail for a message from this rank itself, which must then still be discarded.
  if (payload.device() >= 0) static_cast<void>(guarded_buffer(nullptr, 0));
  payload.before_receive();
}

}  // namespace

Status received(std::string_view function, int code, const MPI_Status& status) {
  if (code == MPI_SUCCESS) return {status.MPI_SOURCE, status.MPI_TAG, bytes_in(status)};
  if (class_of(code) != MPI_ERR_TRUNCATE) fail_in(function, code);
  return {status.MPI_SOURCE, status.MPI_TAG, std::numeric_limits<std::int64_t>::max()};
}

std::optional<Status> probe(const Envelope& from) {
  const ErrorsReturn errors_return(from.communicator);
  MPI_Status status{};
  int is_here = 0;
  DTPACK_MPI_CALL(MPI_Iprobe, from.peer, from.tag, from.communicator, &is_here, &status);
  if (is_here == 0) return std::nullopt;
  return Status{status.MPI_SOURCE, status.MPI_TAG, bytes_in(status)};
}

void send(Payload& payload, const Envelope& to) {
  const CallScope scope(payload, to);
  prepare_send(payload, to);
  const MpiBuffer& wire = payload.wire();
  DTPACK_MPI_CALL(MPI_Send, wire.address, wire.count, wire.datatype, to.peer, to.tag,
                  to.communicator);
}

Status receive(Payload& payload, const Envelope& from) {
  const CallScope scope(payload, from);
  prepare_receive(payload, from);
  if (payload.prefers_probe() || errors_reach_handler(from.communicator))
    return probe_and_receive(payload, from);
  payload.guard();
  const MpiBuffer& wire = payload.wire();
  MPI_Status status{};
  const int code = MPI_Recv(wire.address, wire.count, wire.datatype, from.peer, from.tag,
                            from.communicator, &status);
  return deliver(payload, "MPI_Recv", code, status);
}

Status send_and_receive(Payload& outgoing, const Envelope& to, Payload& incoming,
                        const Envelope& from) {
  const ErrorsReturn errors_return(from.communicator);
  prepare_receive(incoming, from);
  incoming.guard();
  prepare_send(outgoing, to);
  const MpiBuffer& out = outgoing.wire();
  const MpiBuffer& in = incoming.wire();
  MPI_Status status{};
  const int code =
      MPI_Sendrecv(out.address, out.count, out.datatype, to.peer, to.tag, in.address, in.count,
                   in.datatype, from.peer, from.tag, from.communicator, &status);
  return deliver(incoming, "MPI_Sendrecv", code, status);
}

void Transfer::prepare_once() {
  if (!std::exchange(is_prepared_, true)) prepare_receive(payload_, envelope_);
}

void Transfer::post() {
  const CallScope scope(payload_, envelope_);
  const MpiBuffer& wire = payload_.wire();
  if (is_send()) {
    prepare_send(payload_, envelope_);
    DTPACK_MPI_CALL(MPI_Isend, wire.address, wire.count, wire.datatype, envelope_.peer,
                    envelope_.tag, envelope_.communicator, &request_);
  } else {
    prepare_once();
    payload_.guard();
    DTPACK_MPI_CALL(MPI_Irecv, wire.address, wire.count, wire.datatype, envelope_.peer,
                    envelope_.tag, envelope_.communicator, &request_);
  }
  is_posted_ = true;
}

bool Transfer::try_match(int peer, int tag) {
  const CallScope scope(payload_, envelope_);
  prepare_once();
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status{};
  int is_here = 0;
  DTPACK_MPI_CALL(MPI_Improbe, peer, tag, envelope_.communicator, &is_here, &message, &status);
  if (is_here == 0) return false;
  const MpiBuffer wire = accept(payload_, envelope_, message, status, refused_, overflow_);
  const int code = MPI_Imrecv(wire.address, wire.count, wire.datatype, &message, &request_);
  if (code != MPI_SUCCESS && message != MPI_MESSAGE_NULL) discard(message);
  check("MPI_Imrecv", code);
  is_posted_ = is_matched_ = true;
  return true;
}

std::optional<Status> Transfer::test() {
  const device::DeviceGuard guard(payload_.device());
  MPI_Status status{};
  int is_done = 0;
  int code = MPI_SUCCESS;
  {
    // A send leaves its communicator alone, which a garbage collector may have freed first.
    std::optional<ErrorsReturn> errors_return;
    if (!is_send()) errors_return.emplace(envelope_.communicator);
    code = MPI_Test(&request_, &is_done, &status);
  }
  if (code == MPI_SUCCESS && is_done == 0) return std::nullopt;
  const Status outcome = conclude(code, status);
  // A request may be waited for long after other calls have driven it to its end.
  payload_.release();
  return outcome;
}

Status Transfer::conclude(int code, const MPI_Status& status) const {
  if (is_send()) {
    check("MPI_Test", code);
    return Status{envelope_.peer, envelope_.tag, payload_.size()};
  }
  int is_withdrawn = 0;
  if (is_cancelled_ && code == MPI_SUCCESS) MPI_Test_cancelled(&status, &is_withdrawn);
  if (is_withdrawn != 0) return {};
  if (refused_) payload_.refuse(*refused_);
  return deliver(payload_, "MPI_Test", code, status);
}

// A send is not cancelled, because Open MPI cannot and MPI 4 deprecates it.
void Transfer::cancel() noexcept {
  if (is_send() || is_matched_ || request_ == MPI_REQUEST_NULL || !is_running()) return;
  if (!std::exchange(is_cancelled_, true)) MPI_Cancel(&request_);
}

void Transfer::abandon() noexcept {
  if (request_ == MPI_REQUEST_NULL) {
    payload_.release();
    overflow_.reset();
  }
  if (is_send() || request_ == MPI_REQUEST_NULL || !is_running()) return;
  const device::DeviceGuard guard(payload_.device(), std::nothrow);
  std::optional<ErrorsReturn> errors_return;
  detail::quietly([&] { errors_return.emplace(envelope_.communicator); });
  cancel();
  int is_done = 0;
  payload_.is_in_place() && !refused_ ? MPI_Wait(&request_, MPI_STATUS_IGNORE)
                                      : MPI_Test(&request_, &is_done, MPI_STATUS_IGNORE);
}

bool Transfer::is_active() noexcept {
  // A session may go on when dtpack can no longer call it.
  if (request_ == MPI_REQUEST_NULL || !is_running()) return request_ != MPI_REQUEST_NULL;
  const device::DeviceGuard guard(payload_.device(), std::nothrow);
  // Unlike MPI_Test, these do not pass a truncation to the communicator's handler in Open MPI.
  int is_done = 0;
  MPI_Request_get_status(request_, &is_done, MPI_STATUS_IGNORE);
  if (is_done != 0) MPI_Request_free(&request_);
  return is_done == 0;
}

}  // namespace dtpack::mpi
