#include "pmpi/message.hpp"

#include <algorithm>

#include "inspect/seek.hpp"
#include "pmpi/stand_in.hpp"

namespace dtpack::pmpi {
namespace {

bool is_cancelled(const MPI_Status& status) {
  int answer = 0;
  require_success(PMPI_Test_cancelled(&status, &answer));
  return answer != 0;
}

}  // namespace

Message::Message(const MessageChoice& chosen)
    : access_(chosen.access), outcome_(chosen.choice.outcome()), own_(chosen.buffer) {
  if (!is_staged()) return;
  outcome_ = attempt(own_, [&] {
    const bool sends = access_ == Access::read;
    const View& view = view_.emplace(chosen.choice.view());
    mpi::Payload& payload = payload_.emplace(
        "a message", sends ? mpi::Direction::send : mpi::Direction::receive, Views(&view, 1),
        MessageOptions{.stream = placement_of(view).stream, .route = Route::packed},
        mpi_takes_device_memory());
    if (sends && payload.is_unsafe_for_own_rank() && is_own_rank(chosen.peer, chosen.comm))
      payload.send_to_own_rank();
    const Type& element = detail::ViewAccess::element(view);
    if (sends && view.size() >= mpi::policy.fragment_min_bytes && needs_signature(element))
      stand_in_ = stand_in_for(element);
    if (!chosen.is_persistent) start();
    return Outcome::handled;
  });
}

Buffer Message::wire() const {
  if (!is_staged()) return own_;
  const mpi::MpiBuffer& staged = payload_->wire();
  if (stand_in_) return {staged.address, own_.count, stand_in_->get()};
  return {staged.address, staged.count, staged.datatype};
}

void Message::guard() {
  if (!is_staged()) return;
  outcome_ = attempt(own_, [&] {
    payload_->guard(mpi::Payload::Capacity::exact);
    return Outcome::handled;
  });
}

void Message::expect(const MPI_Status& probed, MPI_Comm comm) {
  outcome_ = attempt(own_, [&] {
    if (mpi::bytes_in(probed) > payload_->size()) {
      payload_->guard(mpi::Payload::Capacity::exact);
    } else if (payload_->guard_needs_host()) {
      payload_->expect(is_own_rank(probed.MPI_SOURCE, comm));
    }
    return Outcome::handled;
  });
}

void Message::start() const {
  if (access_ == Access::read) payload_->before_send();
}

bool Message::refuses(MPI_Status& status) const {
  if (!mpi::policy.refuses_split_elements || access_ == Access::read) return false;
  const std::int64_t arrived = mpi::bytes_in(status);
  const Type& element = detail::ViewAccess::element(*view_);
  const bool has_gaps = !detail::is_dense(*view_) || element.size() != element.extent();
  if (!has_gaps || arrived >= std::min(payload_->size(), mpi::policy.single_copy_min_bytes))
    return false;
  const auto index_at = [&](std::int64_t byte) {
    return element_at(element, byte, detail::Measure::bytes).index;
  };
  std::int64_t whole = arrived;
  while (whole > 0 && index_at(whole - 1) == index_at(arrived)) --whole;
  if (whole == arrived || is_cancelled(status)) return false;
  require_success(PMPI_Status_set_elements_x(&status, MPI_BYTE, whole));
  return true;
}

void Message::finish(const MPI_Status& status, int code) const {
  if (access_ == Access::read || !has_completed(code) || is_cancelled(status)) return;
  const std::int64_t arrived = std::min(mpi::bytes_in(status), payload_->size());
  if (arrived > 0) payload_->after_receive(arrived);
}

}  // namespace dtpack::pmpi
