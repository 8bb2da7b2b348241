#include "nccl/messages.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"
#include "comm/comm_state.hpp"
#include "comm/placement.hpp"
#include "comm/queued_operation.hpp"
#include "device/queued_scratch.hpp"
#include "move/check.hpp"
#include "move/staged_view.hpp"
#include "nccl/channel.hpp"

namespace dtpack::nccl {
namespace {

using detail::Chunk;
using detail::CommState;
using detail::fail;
using detail::OperationPtr;
using detail::StagedView;

/// What NCCL's widest accesses need.
constexpr std::int64_t staging_alignment = 256;

detail::StagingOptions staging_on(Route route) {
  return {.memory = Memory::device, .must_stage = route == Route::packed};
}

std::int64_t room_for(const StagedView& staged) {
  if (!staged.is_staged()) return 0;
  return detail::divide_up(staged.size(), staging_alignment) * staging_alignment;
}

/// One NCCL message, which holds the elements of its views in order.
struct Bucket {
  Bucket(std::string_view call, Views its_views, int its_peer, int its_tag)
      : views(its_views),
        peer(its_peer),
        tag(its_tag),
        bytes(peer == no_peer ? 0 : detail::ViewList(views).bytes(call)) {}

  [[nodiscard]] Status status() const {
    return peer == no_peer ? Status() : Status{peer, 0, bytes};
  }

  std::span<const View> views;
  int peer;
  int tag;
  std::int64_t bytes;
};

std::vector<Bucket> buckets_of(std::string_view call, List<Message> messages, int group_tag) {
  std::vector<Bucket> buckets;
  buckets.reserve(messages.size());
  for (const Message& message : messages) {
    buckets.emplace_back(call, std::span(&message.view, 1), message.peer,
                         message.tag.value_or(group_tag));
  }
  return buckets;
}

std::vector<std::int64_t> sizes_for(int peer, List<Bucket> messages) {
  std::vector<std::int64_t> sizes;
  for (const Bucket& message : messages) {
    if (message.peer == peer && message.bytes > 0) sizes.push_back(message.bytes);
  }
  return sizes;
}

void require_envelope(std::string_view call, const Bucket& message, int ranks) {
  const int tag = message.tag;
  if (message.peer == any_source || tag == any_tag) {
    fail(ErrorCode::unsupported, call, ": NCCL has no wildcards, such as ",
         message.peer == any_source ? "any_source" : "any_tag");
  }
  if (tag != 0) fail(ErrorCode::unsupported, call, ": NCCL has no tags, but the tag is ", tag);
  if (message.peer != no_peer && (message.peer < 0 || message.peer >= ranks)) {
    fail(ErrorCode::invalid_argument, call, ": peer ", message.peer, " is not one of ", ranks,
         " ranks");
  }
}

detail::Placement place(const CommState& comm, std::string_view call, List<Bucket> sends,
                        List<Bucket> receives, const MessageOptions& options) {
  detail::BackendPlacementFinder finder(comm, call, options.stream, options.checked);
  const auto add = [&](const char* role, List<Bucket> messages) {
    for (const Bucket& message : messages) {
      if (message.bytes == 0) continue;
      for (const View& view : message.views) finder.add(role, view);
    }
  };
  add("source", sends);
  add("destination", receives);
  return finder.find();
}

/// Queues the packs, one NCCL group and then the unpacks. With `copies_sources`, all that is sent
/// is read before anything is received.
void run_group(const CommState& comm, Communicator& communicator, RunningVote& vote,
               std::string_view call, List<Bucket> sends, List<Bucket> receives,
               const MessageOptions& options, bool copies_sources = false) {
  comm.backend().require_healthy(call);
  require_route(call, options.route);
  for (const List<Bucket>& messages : {sends, receives}) {
    for (const Bucket& message : messages) require_envelope(call, message, comm.size());
  }
  if (sizes_for(comm.rank(), sends) != sizes_for(comm.rank(), receives)) {
    fail(
        ErrorCode::mismatch, call,
        ": over NCCL, each send of a rank to itself needs a receive of the same size in its group");
  }

  const detail::Placement placement = place(comm, call, sends, receives, options);
  const device::DeviceGuard guard = placement.enter();
  if (placement.checked) placement.require_no_capture(call, "checked mode must wait for it");

  // The sends come first in both lists.
  std::vector<StagedView> staged;
  std::vector<Chunk> chunks;
  staged.reserve(sends.size() + receives.size());
  for (const Bucket& message : sends) {
    if (message.bytes == 0) continue;
    for (const View& view : message.views) check_source(call, view, placement);
    staged.emplace_back(message.views, placement,
                        staging_on(copies_sources ? Route::packed : options.route));
    chunks.push_back({message.peer, message.bytes});
  }
  const std::size_t sent = chunks.size();
  for (const Bucket& message : receives) {
    if (message.bytes == 0) continue;
    for (const View& view : message.views) check_destination(call, view, placement);
    // An upload that fails must do so before the message is taken.
    if (!device::is_capturing(placement.stream)) {
      for (const View& view : message.views) prepare(view);
    }
    detail::StagingOptions staging = staging_on(options.route);
    staging.in_order = detail::may_overlap_through_indices(message.views);
    staged.emplace_back(message.views, placement, staging);
    chunks.push_back({message.peer, message.bytes});
  }

  // One buffer for them all takes one event to release.
  std::int64_t staging_bytes = 0;
  for (const StagedView& one : staged) staging_bytes += room_for(one);
  const device::QueuedScratch staging(staging_bytes, Memory::device, placement.stream);
  std::byte* next = staging.data();
  for (std::size_t i = 0; i < staged.size(); ++i) {
    staged[i].use(next);
    next += room_for(staged[i]);
    chunks[i].data = staged[i].data();
  }
  for (const StagedView& source : std::span(staged).first(sent)) source.pack();
  transfer(communicator, call, std::span(chunks).first(sent), std::span(chunks).subspan(sent),
           placement.stream);
  // Graphs may be launched in another order than they were captured in.
  if (!device::is_capturing(placement.stream))
    vote.add_messages(std::span(chunks).first(sent), std::span(chunks).subspan(sent));
  for (const StagedView& destination : std::span(staged).subspan(sent)) destination.unpack();
}

class NcclMessenger final : public detail::Messenger {
 public:
  NcclMessenger(Communicator& communicator, RunningVote& vote)
      : communicator_(communicator), vote_(vote) {}

  void send(CommState& comm, Views source, int peer, const MessageOptions& options) override {
    queue_send(comm, "send", source, peer, options);
  }
  [[nodiscard]] Status recv(CommState& comm, Views destination, int peer,
                            const MessageOptions& options) override {
    return queue_receive(comm, "recv", destination, peer, options);
  }
  [[nodiscard]] OperationPtr isend(CommState& comm, Views source, int peer,
                                   const MessageOptions& options) override {
    return request_for(comm, "isend", queue_send(comm, "isend", source, peer, options), options);
  }
  [[nodiscard]] OperationPtr irecv(CommState& comm, Views destination, int peer,
                                   const MessageOptions& options) override {
    return request_for(comm, "irecv", queue_receive(comm, "irecv", destination, peer, options),
                       options);
  }

  [[nodiscard]] Status sendrecv(CommState& comm, const View& source, int to,
                                const View& destination, int from, bool reads_first,
                                const MessageOptions& options) override {
    constexpr std::string_view call = "sendrecv";
    const Bucket sent(call, std::span(&source, 1), to, options.tag);
    const Bucket received(call, std::span(&destination, 1), from, options.tag);
    run_group(comm, communicator_, vote_, call, {sent}, {received}, options, reads_first);
    return received.status();
  }

  [[nodiscard]] std::vector<Status> group(CommState& comm, List<Message> sends,
                                          List<Message> receives, bool reads_first,
                                          const MessageOptions& options) override {
    constexpr std::string_view call = "group";
    const std::vector<Bucket> received = buckets_of(call, receives, options.tag);
    std::vector<Status> statuses(received.size());
    std::ranges::transform(received, statuses.begin(), &Bucket::status);
    run_group(comm, communicator_, vote_, call, buckets_of(call, sends, options.tag), received,
              options, reads_first);
    return statuses;
  }

  [[nodiscard]] std::optional<Status> iprobe(std::string_view call, int /*peer*/,
                                             int /*tag*/) override {
    fail(ErrorCode::unsupported, call,
         ": NCCL cannot tell whether a message is waiting, or how large it is; send the size "
         "first, or use a Comm over MPI");
  }

  [[nodiscard]] Explanation explain(const View& view, const MessageOptions& options) override {
    require_route("explain", options.route);
    if (view.size() > 0 && view.memory() == Memory::host) {
      fail(ErrorCode::wrong_memory,
           "explain: the view is pageable host memory, which NCCL cannot "
           "reach; pin it, or use a Comm over MPI");
    }
    Explanation explanation = dtpack::explain(view);
    const bool is_staged = StagedView(view, {}, staging_on(options.route)).is_staged();
    explanation.route = is_staged ? "to NCCL through a staging buffer, which dtpack's kernels pack"
                                  : "straight to NCCL, because the view is dense";
    explanation.staging_bytes = is_staged ? view.size() : 0;
    explanation.staging_memory = Memory::device;
    return explanation;
  }

 private:
  Status queue_send(CommState& comm, std::string_view call, Views source, int peer,
                    const MessageOptions& options) {
    const Bucket message(call, source, peer, options.tag);
    run_group(comm, communicator_, vote_, call, {message}, {}, options);
    return message.status();
  }

  Status queue_receive(CommState& comm, std::string_view call, Views destination, int peer,
                       const MessageOptions& options) {
    const Bucket message(call, destination, peer, options.tag);
    run_group(comm, communicator_, vote_, call, {}, {message}, options);
    return message.status();
  }

  static OperationPtr request_for(CommState& comm, std::string_view call, const Status& status,
                                  const MessageOptions& options) {
    if (status.peer == no_peer) return nullptr;
    const device::DeviceGuard guard(comm.stream_library()->gpu());
    return detail::queued_operation(comm, call, options.stream.handle(), status);
  }

  Communicator& communicator_;
  RunningVote& vote_;
};

}  // namespace

void require_route(std::string_view call, Route route) {
  if (route != Route::datatype) return;
  fail(ErrorCode::unsupported, call, ": NCCL has no datatypes, so it cannot take that route");
}

std::unique_ptr<detail::Messenger> make_messenger(Communicator& communicator, RunningVote& vote) {
  return std::make_unique<NcclMessenger>(communicator, vote);
}

}  // namespace dtpack::nccl
