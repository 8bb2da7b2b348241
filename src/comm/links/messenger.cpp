// The point-to-point calls of a Comm over links.
#include <deque>
#include <exception>

#include "base/fail.hpp"
#include "comm/comm_state.hpp"
#include "comm/links/backend.hpp"
#include "comm/links/message.hpp"

namespace dtpack::detail {
namespace {

void require_peer_and_tag(std::string_view call, int ranks, int peer, int tag) {
  if (peer == any_source || tag == any_tag) {
    fail(ErrorCode::unsupported, call,
         peer == any_source ? ": name the other rank" : ": name the tag",
         ", since only a Comm over MPI has wildcards");
  }
  if (peer != no_peer && (peer < 0 || peer >= ranks)) {
    fail(ErrorCode::invalid_argument, call, ": peer ", peer, " is not one of ", ranks, " ranks");
  }
  if (tag < 0) fail(ErrorCode::invalid_argument, call, ": tag ", tag, " is negative");
}

/// The messages of one call, which move on together.
class LinkTransfers final : public Operation {
 public:
  LinkTransfers(MessageOrder& order, CommState& comm, std::string_view call)
      : Operation(comm, call, Kind::message), order_(order) {}

  /// A receive's `status` is written at its end.
  void add(Direction direction, Views views, int peer, const MessageOptions& options,
           Status* status = nullptr, bool outlasts_call = false) {
    require_peer_and_tag(call(), comm().size(), peer, options.tag);
    // It refuses `Route::datatype`.
    for (const View& view : views)
      static_cast<void>(comm().backend().takes_as_datatype(call(), view, options.route));
    if (peer == no_peer) return;
    statuses_.push_back(status);
    const LinkMessage& added = messages_.emplace_back(order_, comm(), call(), direction, views,
                                                      peer, options, outlasts_call);
    if (!added.is_send() && added.placement().has_stream()) set_on_gpu(true);
    if (!outlasts_call) return;
    views_in_use().set(call(), added.is_send() ? added.views() : Views(),
                       added.is_send() ? Views() : added.views());
  }

  /// It comes when all have been added, so that one which is refused keeps the others from moving.
  void start() {
    for (LinkMessage& message : messages_) message.start();
    static_cast<void>(advance());
  }

  [[nodiscard]] bool is_receive() const noexcept override {
    return messages_.size() == 1 && !messages_[0].is_send();
  }

 private:
  [[nodiscard]] std::optional<Status> poll() override {
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (std::size_t i = ended_; i < messages_.size(); ++i)
        has_moved |= messages_[i].move_fragment();
    }
    // They end in their order, since run-time indices may make the destinations overlap.
    for (; ended_ < messages_.size(); ++ended_) {
      if (!messages_[ended_].has_moved_all()) {
        order_.links().yield_if_crowded();
        return std::nullopt;
      }
      try {
        last_status_ = messages_[ended_].finish();
        if (statuses_[ended_] != nullptr) *statuses_[ended_] = last_status_;
      } catch (...) {
        // The others go on, since their peers are not at fault.
        if (!first_failure_) first_failure_ = std::current_exception();
      }
    }
    if (first_failure_) std::rethrow_exception(first_failure_);
    return last_status_;
  }

  void require_pollable() const override {
    if (is_receive()) messages_[0].placement().require_no_capture(call(), "the host must wait");
  }

  void abandon() noexcept override {
    for (LinkMessage& message : messages_) message.leave();
  }

  // Either way it is polled to its end.
  [[nodiscard]] bool cancel() noexcept override {
    if (!is_receive() || messages_[0].has_begun()) return false;
    abandon();
    ended_ = messages_.size();
    return false;
  }

  MessageOrder& order_;
  std::deque<LinkMessage> messages_;
  std::vector<Status*> statuses_;
  std::size_t ended_ = 0;
  Status last_status_;
  std::exception_ptr first_failure_;
};

class LinkMessenger final : public Messenger {
 public:
  explicit LinkMessenger(PeerLinks& links) : order_(links) {}

  void send(CommState& comm, Views source, int peer, const MessageOptions& options) override {
    start_one(comm, "send", Direction::pack, source, peer, options, false)->wait();
  }
  [[nodiscard]] Status recv(CommState& comm, Views destination, int peer,
                            const MessageOptions& options) override {
    return start_one(comm, "recv", Direction::unpack, destination, peer, options, false)->wait();
  }
  [[nodiscard]] OperationPtr isend(CommState& comm, Views source, int peer,
                                   const MessageOptions& options) override {
    return start_one(comm, "isend", Direction::pack, source, peer, options, true);
  }
  [[nodiscard]] OperationPtr irecv(CommState& comm, Views destination, int peer,
                                   const MessageOptions& options) override {
    return start_one(comm, "irecv", Direction::unpack, destination, peer, options, true);
  }

  [[nodiscard]] Status sendrecv(CommState& comm, const View& source, int to,
                                const View& destination, int from, bool reads_first,
                                const MessageOptions& options) override {
    return run(comm, "sendrecv", {{source, to}}, {{destination, from}}, reads_first, options)[0];
  }
  [[nodiscard]] std::vector<Status> group(CommState& comm, List<Message> sends,
                                          List<Message> receives, bool reads_first,
                                          const MessageOptions& options) override {
    return run(comm, "group", sends, receives, reads_first, options);
  }

  [[nodiscard]] std::optional<Status> iprobe(std::string_view call, int peer, int tag) override {
    require_peer_and_tag(call, order_.links().size(), peer, tag);
    if (peer == no_peer) return Status();
    const std::optional<std::int64_t> length = order_.peek(call, peer, tag);
    return length ? std::optional(Status{peer, tag, *length}) : std::nullopt;
  }

  [[nodiscard]] Explanation explain(const View& view, const MessageOptions& options) override {
    Explanation explanation = dtpack::explain(view);
    const bool is_on_gpu = is_device_memory(view.memory());
    const bool has_buffer = is_on_gpu || options.route == Route::packed;
    explanation.route = has_buffer ? "through a staging buffer, and from there in fragments"
                                   : "in fragments, which dtpack packs as it sends them";
    explanation.staging_bytes = has_buffer ? view.size() : 0;
    explanation.staging_memory = is_on_gpu ? Memory::pinned : Memory::host;
    return explanation;
  }

 private:
  using Transfers = std::unique_ptr<LinkTransfers, DropOperation>;

  OperationPtr start_one(CommState& comm, std::string_view call, Direction direction, Views views,
                         int peer, const MessageOptions& options, bool outlasts_call) {
    Transfers transfers(new LinkTransfers(order_, comm, call));
    transfers->add(direction, views, peer, options, nullptr, outlasts_call);
    transfers->start();
    return transfers;
  }

  std::vector<Status> run(CommState& comm, std::string_view call, List<Message> sends,
                          List<Message> receives, bool reads_first, const MessageOptions& options) {
    std::vector<Status> statuses(receives.size());
    const Transfers transfers(new LinkTransfers(order_, comm, call));
    const auto add = [&](Direction direction, const Message& message, Status* status) {
      MessageOptions own = options;
      own.tag = message.tag.value_or(options.tag);
      if (reads_first && direction == Direction::pack && own.route == Route::automatic)
        own.route = Route::packed;
      transfers->add(direction, Views(&message.view, 1), message.peer, own, status);
    };
    for (std::size_t i = 0; i < receives.size(); ++i)
      add(Direction::unpack, receives[i], &statuses[i]);
    for (const Message& message : sends) add(Direction::pack, message, nullptr);
    transfers->start();
    transfers->wait();
    return statuses;
  }

  MessageOrder order_;
};

}  // namespace

std::unique_ptr<Messenger> make_link_messenger(PeerLinks& links) {
  return std::make_unique<LinkMessenger>(links);
}

}  // namespace dtpack::detail
