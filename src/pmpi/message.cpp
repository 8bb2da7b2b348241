#include "pmpi/message.hpp"

#include <algorithm>

#include "mpi/errors.hpp"

namespace dtpack::pmpi {

Outcome Message::screen(std::int64_t count, MPI_Datatype datatype, int peer) {
  const Import& import = import_of(datatype);
  if (import.outcome != Outcome::handled) return import.outcome;
  if (peer == MPI_PROC_NULL) return Outcome::no_data;
  return is_too_short(count, import) && device_count() == 0 ? Outcome::mpi_as_fast
                                                            : Outcome::handled;
}

Message::Message(Role role, const Buffer& buffer, int peer, MPI_Comm comm)
    : role_(role), outcome_(screen(buffer.count, buffer.datatype, peer)), own_(buffer) {
  if (outcome_ != Outcome::handled) return;
  const bool receives = role == Role::receive;
  const Choice choice(buffer, receives ? Access::write : Access::read, comm);
  outcome_ = choice.outcome();
  if (outcome_ != Outcome::handled) return;
  outcome_ = attempt({&own_, 1}, [&] {
    const View& view = view_.emplace(*choice.view());
    mpi::Payload& payload = payload_.emplace(
        "a message", receives ? mpi::Direction::receive : mpi::Direction::send, Views(&view, 1),
        MessageOptions{.stream = placement_of(view).stream, .route = Route::packed},
        mpi_takes_device_memory());
    if (!receives && payload.is_unsafe_for_own_rank() && is_own_rank(peer, comm))
      payload.send_to_own_rank();
    if (role == Role::send) payload.before_send();
    return Outcome::handled;
  });
}

Buffer Message::wire() const {
  if (!is_staged()) return own_;
  const mpi::MpiBuffer& staged = payload_->wire();
  return {staged.address, staged.count, staged.datatype};
}

void Message::guard() {
  if (!is_staged()) return;
  outcome_ = attempt({&own_, 1}, [&] {
    payload_->guard(mpi::Payload::Capacity::exact);
    return Outcome::handled;
  });
}

void Message::expect(const MPI_Status& probed, MPI_Comm comm) {
  outcome_ = attempt({&own_, 1}, [&] {
    if (mpi::bytes_in(probed) > payload_->size()) {
      payload_->guard(mpi::Payload::Capacity::exact);
    } else if (payload_->guard_needs_host()) {
      payload_->expect(is_own_rank(probed.MPI_SOURCE, comm));
    }
    return Outcome::handled;
  });
}

void Message::start() const {
  if (role_ == Role::persistent_send) payload_->before_send();
}

void Message::finish(const MPI_Status& status) const {
  if (role_ != Role::receive) return;
  int cancelled = 0;
  require_success(PMPI_Test_cancelled(&status, &cancelled));
  const std::int64_t arrived = std::min(mpi::bytes_in(status), payload_->size());
  if (cancelled == 0 && arrived > 0) payload_->after_receive(arrived);
}

bool has_completed(int code) {
  return code == MPI_SUCCESS || mpi::class_of(code) == MPI_ERR_TRUNCATE;
}

}  // namespace dtpack::pmpi
