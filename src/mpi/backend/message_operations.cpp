#include "mpi/backend/message_operations.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "mpi/errors.hpp"

namespace dtpack::mpi {

SingleMessage::SingleMessage(detail::CommState& comm, std::string_view call, Mode mode,
                             Direction direction, Views views, const Envelope& envelope,
                             const MessageOptions& options, bool cuda_aware)
    : Operation(comm, call, Kind::message),
      mode_(mode),
      transfer_(call, direction, mode == Mode::request ? keep(views) : views, envelope, options,
                cuda_aware) {
  set_on_gpu(transfer_.payload().has_stream());
  if (mode == Mode::blocking) return;
  const Views kept = only_view_ ? Views(&*only_view_, 1) : Views(views_);
  const bool sends = direction == Direction::send;
  views_in_use().set(call, sends ? kept : Views(), sends ? Views() : kept);
}

void SingleMessage::start() {
  Payload& payload = transfer_.payload();
  if (payload.direction() == Direction::receive) {
    const bool must_measure = errors_reach_handler(transfer_.envelope().communicator);
    if (mode_ == Mode::blocking && (must_measure || payload.prefers_probe())) return;
    if (mode_ == Mode::request) payload.keep_indices();
    if ((must_measure || payload.guard_needs_host()) && transfer_.try_match()) return;
  }
  transfer_.post();
}

Views SingleMessage::keep(Views views) {
  if (views.size() == 1) return {&only_view_.emplace(views[0]), 1};
  views_.assign(views.begin(), views.end());
  return views_;
}

std::optional<Status> SingleMessage::poll() {
  require_running(call());
  if (!transfer_.is_posted() && !transfer_.try_match()) return std::nullopt;
  return transfer_.test();
}

void SingleMessage::require_pollable() const {
  const Payload& payload = transfer_.payload();
  if (payload.direction() == Direction::receive) payload.require_no_capture();
}

// One that has already met its message goes on, so either way it is polled to its end.
bool SingleMessage::cancel() noexcept {
  transfer_.cancel();
  return false;
}

MessageGroup::MessageGroup(detail::CommState& comm, std::string_view call, MPI_Comm communicator,
                           std::size_t capacity)
    : Operation(comm, call, Kind::message), communicator_(communicator), storage_(capacity) {}

void MessageGroup::add(Direction direction, const View& view, const Envelope& envelope,
                       const MessageOptions& options, bool cuda_aware, Status* status) {
  Item& item = storage_[items_.size()];
  item.transfer.emplace(call(), direction, Views(&view, 1), envelope, options, cuda_aware);
  item.status = status;
  items_ = std::span(storage_).first(items_.size() + 1);
  if (direction == Direction::receive) unposted_.push_back(&*item.transfer);
}

void MessageGroup::post_sends() {
  for (Item& item : items_) {
    if (item.transfer->payload().direction() == Direction::send) item.transfer->post();
  }
}

void MessageGroup::post(bool sends_first) {
  // Changing the handler once for each message would take as long as posting it.
  const ErrorsReturn errors_return(communicator_);
  probes_ = errors_reach_handler(communicator_);
  if (sends_first) post_sends();
  match_receives();
  if (!sends_first) post_sends();
}

// MPI gives a message to the first receive that it suits. So while one waits unposted, a later one
// must not take a message that would suit both.
void MessageGroup::match_receives() {
  std::set<std::pair<int, int>> waiting;
  const auto is_awaited = [&](int peer, int tag) {
    return waiting.contains({peer, tag}) || waiting.contains({any_source, tag}) ||
           waiting.contains({peer, any_tag}) || waiting.contains({any_source, any_tag});
  };
  const auto try_start = [&](Transfer& receive) {
    const int peer = receive.envelope().peer;
    const int tag = receive.envelope().tag;
    const bool is_wildcard = peer == any_source || tag == any_tag;
    if (is_awaited(peer, tag)) return false;
    if (is_wildcard && !waiting.empty()) {
      const std::optional<Status> next = probe(receive.envelope());
      return next && !is_awaited(next->peer, next->tag) && receive.try_match(next->peer, next->tag);
    }
    if (probes_ || receive.payload().guard_needs_host() || receive.payload().must_measure_first())
      return receive.try_match();
    receive.post();
    return true;
  };
  std::erase_if(unposted_, [&](Transfer* receive) {
    if (try_start(*receive)) return true;
    if (receive != unposted_.back())
      waiting.emplace(receive->envelope().peer, receive->envelope().tag);
    return false;
  });
}

std::optional<Status> MessageGroup::poll() {
  require_running(call());
  const ErrorsReturn errors_return(communicator_);
  if (!unposted_.empty()) match_receives();
  for (; ended_ < items_.size(); ++ended_) {
    Transfer& transfer = *items_[ended_].transfer;
    if (!transfer.is_posted()) return std::nullopt;
    try {
      const std::optional<Status> status = transfer.test();
      if (!status) return std::nullopt;
      if (items_[ended_].status != nullptr) *items_[ended_].status = *status;
    } catch (...) {
      transfer.abandon();
      if (!first_failure_) first_failure_ = std::current_exception();
    }
  }
  if (first_failure_) std::rethrow_exception(first_failure_);
  return Status();
}

void MessageGroup::abandon() noexcept {
  // All are cancelled first, since one that is waited for could let another meet its message.
  for (Item& item : items_) item.transfer->cancel();
  for (Item& item : items_) item.transfer->abandon();
}

bool MessageGroup::is_sending() noexcept {
  return std::ranges::any_of(items_, [](Item& item) { return item.transfer->is_active(); });
}

}  // namespace dtpack::mpi
