#include "dtpack/comm.hpp"

#include "comm/comm_state.hpp"
#include "comm/placement.hpp"
#include "comm/shared_memory/route.hpp"
#include "device/item_move.hpp"
#include "view/overlap.hpp"

namespace dtpack {
namespace {

using detail::CommAccess;

void require_receivable(std::string_view call, const View& destination) {
  detail::require_destination(call, destination);
  if (detail::ViewAccess::selection(destination) == nullptr) return;
  detail::require_indices_unwritten(call, {&destination, 1}, {&destination, 1});
}

/// Says whether run-time indices may make two of them share bytes.
bool require_receivable(std::string_view call, Views destinations) {
  if (destinations.size() == 1) return require_receivable(call, destinations[0]), false;
  for (const View& view : destinations) detail::require_destination(call, view);
  const bool may_overlap = detail::require_separate_destinations(call, destinations);
  detail::require_indices_unwritten(call, destinations, destinations);
  return may_overlap;
}

/// The views that a transfer with `peer` touches.
Views touched(Views views, int peer) { return peer != no_peer ? views : Views(); }

std::string describe_sharing(const detail::CommState& comm, const View& view) {
  if (!comm.options().shared_memory) return "not used: the option shared_memory is off";
  if (detail::is_device_memory(view.memory())) return "not used: it is for host data";
  if (comm.size() == 1) return "not used: there is no other rank";
  const detail::SharedMemoryRoute* const route = comm.backend().shared_memory();
  return route != nullptr ? route->describe(comm.rank())
                          : detail::SharedMemoryRoute().describe(comm.rank());
}

}  // namespace

int Comm::rank() const noexcept { return state_->rank(); }
int Comm::size() const noexcept { return state_->size(); }

void Comm::send(const View& source, int peer, const MessageOptions& options) const {
  send(Views(&source, 1), peer, options);
}

void Comm::send(Views bucket, int peer, const MessageOptions& options) const {
  require_unused(*state_, "send", touched(bucket, peer), {});
  state_->messenger("send").send(*state_, bucket, peer, options);
}

Status Comm::recv(const View& destination, int peer, const MessageOptions& options) const {
  return recv(Views(&destination, 1), peer, options);
}

Status Comm::recv(Views bucket, int peer, const MessageOptions& options) const {
  require_receivable("recv", bucket);
  require_unused(*state_, "recv", {}, touched(bucket, peer));
  return state_->messenger("recv").recv(*state_, bucket, peer, options);
}

Request Comm::isend(const View& source, int peer, const MessageOptions& options) const {
  return isend(Views(&source, 1), peer, options);
}

Request Comm::isend(Views bucket, int peer, const MessageOptions& options) const {
  require_unused(*state_, "isend", touched(bucket, peer), {});
  return CommAccess::request(state_->messenger("isend").isend(*state_, bucket, peer, options));
}

Request Comm::irecv(const View& destination, int peer, const MessageOptions& options) const {
  return irecv(Views(&destination, 1), peer, options);
}

Request Comm::irecv(Views bucket, int peer, const MessageOptions& options) const {
  require_receivable("irecv", bucket);
  require_unused(*state_, "irecv", {}, touched(bucket, peer));
  return CommAccess::request(state_->messenger("irecv").irecv(*state_, bucket, peer, options));
}

Status Comm::probe(int peer, int tag) const {
  detail::Messenger& messenger = state_->messenger("probe");
  Status status;
  detail::wait_until(*state_, "probe", [&] {
    const std::optional<Status> found = messenger.iprobe("probe", peer, tag);
    if (found) status = *found;
    return found.has_value();
  });
  return status;
}

std::optional<Status> Comm::iprobe(int peer, int tag) const {
  detail::Messenger& messenger = state_->messenger("iprobe");
  detail::drive_in_flight(*state_);
  return messenger.iprobe("iprobe", peer, tag);
}

Status Comm::sendrecv(const View& source, int to, const View& destination, int from,
                      const MessageOptions& options) const {
  require_receivable("sendrecv", destination);
  const bool reads_first = to != no_peer && from != no_peer &&
                           (detail::is_same_view(source, destination) ||
                            detail::require_disjoint("sendrecv", source, destination));
  require_unused(*state_, "sendrecv", touched({&source, 1}, to), touched({&destination, 1}, from));
  return state_->messenger("sendrecv")
      .sendrecv(*state_, source, to, destination, from, reads_first, options);
}

std::vector<Status> Comm::group(List<Message> sends, List<Message> receives,
                                const MessageOptions& options) const {
  const auto views_of = [](List<Message> messages) {
    std::vector<View> views;
    for (const Message& message : messages) {
      if (message.peer != no_peer) views.push_back(message.view);
    }
    return views;
  };
  const std::vector<View> destinations = views_of(receives);
  const bool may_overlap = require_receivable("group", Views(destinations));
  const std::vector<View> sources = views_of(sends);
  const bool reads_first = detail::require_sources_unwritten("group", sources, destinations) ||
                           detail::holds_indices(sources, destinations);
  require_unused(*state_, "group", sources, destinations);
  // Staged receives are unpacked in their order, whereas one in place lands at any time.
  MessageOptions in_order = options;
  if (may_overlap && options.route == Route::automatic) in_order.route = Route::packed;
  return state_->messenger("group").group(*state_, sends, receives, reads_first, in_order);
}

void Comm::abort() const { state_->abort(); }

void Comm::synchronize(Stream stream) const {
  detail::wait_for_stream(*state_, "synchronize", stream);
  device::raise_index_fault("synchronize");
}

Explanation Comm::explain(const View& view, const MessageOptions& options) const {
  state_->require_usable("explain");
  Explanation explanation = state_->has_messages()
                                ? state_->messenger("explain").explain(view, options)
                                : dtpack::explain(view);
  if (state_->stream_library() == nullptr)
    explanation.shared_memory = describe_sharing(*state_, view);
  return explanation;
}

}  // namespace dtpack
