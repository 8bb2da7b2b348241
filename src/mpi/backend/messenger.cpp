#include "mpi/backend/messenger.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/fail.hpp"
#include "move/fast_path.hpp"
#include "mpi/backend/message_operations.hpp"
#include "mpi/backend/routing.hpp"
#include "mpi/backend/transfer.hpp"
#include "mpi/datatype/datatype.hpp"

namespace dtpack::mpi {
namespace {

using detail::CommState;
using detail::fail;
using detail::OperationPtr;
using detail::ViewAccess;
using Mode = SingleMessage::Mode;
template <class Kind>
using Owned = std::unique_ptr<Kind, detail::DropOperation>;

MessageOptions for_source(MessageOptions options, bool reads_first) {
  if (reads_first) options.route = Route::packed;
  return options;
}

/// Whether a message needs none of Payload's choices, which would be a good part of a small one's
/// time.
bool is_plain_array(Views views, const MessageOptions& options) {
  if (views.size() != 1 || options.route != Route::automatic) return false;
  const View& view = views[0];
  return ViewAccess::known_dense(view) && view.memory() == Memory::host && view.size() > 0 &&
         view.size() <= max_count;
}

/// A blocking call stages a shorter message on the stack. None of those would go as a datatype.
constexpr std::int64_t stack_bytes = std::min<std::int64_t>(4096, policy.datatype_min_bytes);

/// The same for a message that is short, in any layout.
bool fits_on_stack(Views views, const MessageOptions& options) {
  if (views.size() != 1 || options.route != Route::automatic) return false;
  const View& view = views[0];
  return view.size() > 0 && view.size() < stack_bytes && view.memory() == Memory::host &&
         ViewAccess::selection(view) == nullptr;
}

/// The packed bytes of a view that fits on the stack.
class SmallSource {
 public:
  // NOLINTNEXTLINE(*-member-init): its own bytes are written before they are read
  explicit SmallSource(const View& view)
      : data_(detail::is_dense(view) ? ViewAccess::lowest_pointer(view) : own_bytes_.data()) {
    if (data_ == own_bytes_.data())
      detail::try_whole<detail::Direction::pack>(view, data_, nullptr, true);
  }
  SmallSource(const SmallSource&) = delete;
  SmallSource& operator=(const SmallSource&) = delete;

  [[nodiscard]] const std::byte* data() const { return data_; }

 private:
  alignas(64) std::array<std::byte, stack_bytes> own_bytes_;
  std::byte* data_;
};

bool may_receive_small(const CommState& comm, Views destination, const MessageOptions& options) {
  return fits_on_stack(destination, options) && options.partial &&
         detail::may_block_in_library(comm) && !may_have_other_threads();
}

/// `receive` is the call of MPI's `function`, given a buffer and a status.
template <class Receive>
Status receive_small(std::string_view call, const View& destination, MPI_Comm communicator,
                     std::string_view function, const Receive& receive) {
  const std::int64_t size = destination.size();
  std::byte* const array =
      detail::is_dense(destination) ? ViewAccess::lowest_pointer(destination) : nullptr;
  alignas(64) GuardedBytes<stack_bytes> own;  // NOLINT(*-member-init): MPI writes what is read
  const MpiBuffer wire = policy.overruns_receive_buffers
                             ? guarded_buffer(own)
                             : dense_buffer(array != nullptr ? array : own.data(), size);
  ErrorsReturn errors_return(communicator);
  errors_return.prepare_to_end();
  MPI_Status status{};
  const int code = receive(wire, &status);
  const Status message = received(function, code, status);
  if (!detail::takes_message({&destination, 1}, size, true, message.bytes))
    detail::refuse_message(call, {&destination, 1}, size, true, message);
  if (array != nullptr) {
    if (wire.address != array) std::memcpy(array, own.data(), message.bytes);
  } else if (message.bytes == size) {
    detail::try_whole<detail::Direction::unpack>(destination, own.data(), nullptr, true);
  } else {
    unpack(bytes(own.data(), message.bytes, {.memory = Memory::host}), destination,
           {.window = {0, message.bytes}});
  }
  return message;
}

/// Ends a receive, and then a send that is in flight. After a refused message the send is still
/// waited for, since the peer is not at fault and the caller may free the source.
template <class Receive>
Status receive_beside(detail::Operation& sending, const Receive& receive) {
  Status status;
  try {
    status = receive();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::truncated || error.code() == ErrorCode::mismatch) sending.wait();
    throw;
  }
  sending.wait();
  return status;
}

class MpiMessenger final : public detail::Messenger {
 public:
  MpiMessenger(const BorrowedCommunicator& borrowed, bool cuda_aware)
      : borrowed_(borrowed),
        communicator_(borrowed.handle()),
        largest_tag_(largest_tag(communicator_)),
        cuda_aware_(cuda_aware) {
    DTPACK_MPI_CALL(MPI_Comm_rank, communicator_, &rank_);
    DTPACK_MPI_CALL(MPI_Comm_size, communicator_, &peers_);
    DTPACK_MPI_CALL(MPI_Comm_test_inter, communicator_, &is_inter_);
    if (is_inter_ != 0) DTPACK_MPI_CALL(MPI_Comm_remote_size, communicator_, &peers_);
  }

  void send(CommState& comm, Views source, int peer, const MessageOptions& options) override {
    const Envelope to = envelope("send", Direction::send, peer, options.tag);
    if (peer == no_peer) return;
    if (!is_plain_array(source, options) || !detail::may_block_in_library(comm))
      return send_any(comm, "send", source, to, options);
    // A small message leaves at once. With its arguments checked and its peer reached before, too
    // little can fail to be worth changing the handler, which would add a fifth to its time.
    std::optional<ErrorsReturn> errors_return;
    if (source[0].size() > small_message_bytes ||
        peer != reached_peer_.load(std::memory_order_relaxed))
      errors_return.emplace(communicator_);
    DTPACK_MPI_CALL(MPI_Send, ViewAccess::lowest_pointer(source[0]),
                    static_cast<int>(source[0].size()), MPI_PACKED, peer, options.tag,
                    communicator_);
    reached_peer_.store(peer, std::memory_order_relaxed);
  }

  [[nodiscard]] Status recv(CommState& comm, Views destination, int peer,
                            const MessageOptions& options) override {
    const Envelope from = envelope("recv", Direction::receive, peer, options.tag);
    if (peer == no_peer) return {};
    if (!may_receive_small(comm, destination, options))
      return receive_any(comm, "recv", destination, from, options);
    return receive_small("recv", destination[0], communicator_, "MPI_Recv",
                         [&](const MpiBuffer& wire, MPI_Status* status) {
                           return MPI_Recv(wire.address, wire.count, wire.datatype, peer,
                                           options.tag, communicator_, status);
                         });
  }

  [[nodiscard]] OperationPtr isend(CommState& comm, Views source, int peer,
                                   const MessageOptions& options) override {
    const Envelope to = envelope("isend", Direction::send, peer, options.tag);
    if (peer == no_peer) return nullptr;
    return start(comm, "isend", Mode::request, Direction::send, source, to, options);
  }

  [[nodiscard]] OperationPtr irecv(CommState& comm, Views destination, int peer,
                                   const MessageOptions& options) override {
    const Envelope from = envelope("irecv", Direction::receive, peer, options.tag);
    if (peer == no_peer) return nullptr;
    return start(comm, "irecv", Mode::request, Direction::receive, destination, from, options);
  }

  [[nodiscard]] Status sendrecv(CommState& comm, const View& source, int to,
                                const View& destination, int from, bool reads_first,
                                const MessageOptions& options) override {
    const Envelope outward = envelope("sendrecv", Direction::send, to, options.tag);
    const Envelope inward = envelope("sendrecv", Direction::receive, from, options.tag);
    if (from == no_peer) {
      if (to != no_peer) send_any(comm, "sendrecv", {&source, 1}, outward, options);
      return {};
    }
    if (to == no_peer) return receive_any(comm, "sendrecv", {&destination, 1}, inward, options);

    const Views into(&destination, 1);
    if (!reads_first && may_send_small({&source, 1}, to, options) &&
        may_receive_small(comm, into, options)) {
      const SmallSource packed(source);
      return receive_small("sendrecv", destination, communicator_, "MPI_Sendrecv",
                           [&](const MpiBuffer& wire, MPI_Status* status) {
                             return MPI_Sendrecv(packed.data(), static_cast<int>(source.size()),
                                                 MPI_PACKED, to, options.tag, wire.address,
                                                 wire.count, wire.datatype, from, options.tag,
                                                 communicator_, status);
                           });
    }
    // The receive is made first, since it may be refused.
    const auto while_sending = [&](const auto& receive) {
      const OperationPtr sending = start(comm, "sendrecv", Mode::blocking, Direction::send,
                                         {&source, 1}, outward, for_source(options, reads_first));
      return receive_beside(*sending, receive);
    };
    if (detail::may_block_in_library(comm)) {
      Payload incoming("sendrecv", Direction::receive, into, options, cuda_aware_);
      if (source.memory() != Memory::host || destination.memory() != Memory::host ||
          incoming.prefers_probe() || may_have_other_threads())
        return while_sending([&] { return receive(incoming, inward); });
      Payload outgoing("sendrecv", Direction::send, {&source, 1}, for_source(options, reads_first),
                       cuda_aware_);
      return send_and_receive(outgoing, outward, incoming, inward);
    }
    const Owned<SingleMessage> receiving(new SingleMessage(
        comm, "sendrecv", Mode::blocking, Direction::receive, into, inward, options, cuda_aware_));
    return while_sending([&] {
      receiving->start();
      return receiving->wait();
    });
  }

  [[nodiscard]] std::vector<Status> group(CommState& comm, List<Message> sends,
                                          List<Message> receives, bool reads_first,
                                          const MessageOptions& options) override {
    require_running("group");
    borrowed_.require_alive("group");
    std::vector<Status> statuses(receives.size());
    const Owned<MessageGroup> group(
        new MessageGroup(comm, "group", communicator_, sends.size() + receives.size()));
    const auto add = [&](Direction direction, const Message& message, const MessageOptions& own,
                         Status* status) {
      const Envelope its =
          envelope("group", direction, message.peer, message.tag.value_or(options.tag));
      if (message.peer != no_peer)
        group->add(direction, message.view, its, own, cuda_aware_, status);
    };
    for (std::size_t i = 0; i < receives.size(); ++i)
      add(Direction::receive, receives[i], options, &statuses[i]);
    for (const Message& message : sends)
      add(Direction::send, message, for_source(options, reads_first), nullptr);
    group->post(reads_first);
    group->wait();
    return statuses;
  }

  [[nodiscard]] Explanation explain(const View& view, const MessageOptions& options) override {
    return explain_message(view, options.route, cuda_aware_);
  }

  [[nodiscard]] std::optional<Status> iprobe(std::string_view call, int peer, int tag) override {
    const Envelope from = envelope(call, Direction::receive, peer, tag);
    return peer == no_peer ? Status() : probe(from);
  }

 private:
  [[nodiscard]] OperationPtr start(CommState& comm, std::string_view call, Mode mode,
                                   Direction direction, Views views, const Envelope& envelope,
                                   const MessageOptions& options) const {
    detail::free_abandoned(comm);
    Owned<SingleMessage> message(
        new SingleMessage(comm, call, mode, direction, views, envelope, options, cuda_aware_));
    message->start();
    return message;
  }

  /// What a rank has packed for itself may need Payload's help to reach device memory.
  [[nodiscard]] bool may_send_small(Views source, int peer, const MessageOptions& options) const {
    return fits_on_stack(source, options) && (peer != rank_ || !cuda_aware_);
  }

  void send_any(CommState& comm, std::string_view call, Views source, const Envelope& to,
                const MessageOptions& options) const {
    if (!detail::may_block_in_library(comm)) {
      start(comm, call, Mode::blocking, Direction::send, source, to, options)->wait();
    } else if (may_send_small(source, to.peer, options)) {
      const SmallSource packed(source[0]);
      const ErrorsReturn errors_return(communicator_);
      DTPACK_MPI_CALL(MPI_Send, packed.data(), static_cast<int>(source[0].size()), MPI_PACKED,
                      to.peer, to.tag, communicator_);
    } else {
      Payload payload(call, Direction::send, source, options, cuda_aware_);
      mpi::send(payload, to);
    }
  }

  [[nodiscard]] Status receive_any(CommState& comm, std::string_view call, Views destination,
                                   const Envelope& from, const MessageOptions& options) const {
    if (!detail::may_block_in_library(comm))
      return start(comm, call, Mode::blocking, Direction::receive, destination, from, options)
          ->wait();
    Payload payload(call, Direction::receive, destination, options, cuda_aware_);
    return receive(payload, from);
  }

  [[nodiscard]] Envelope envelope(std::string_view call, Direction direction, int peer,
                                  int tag) const {
    require_running(call);
    borrowed_.require_alive(call);
    device::age_scratch({});
    if (peer < 0 || peer >= peers_ || tag < 0 || tag > largest_tag_)
      require_wildcards(call, direction, peer, tag);
    return {communicator_, peer, tag, is_inter_ != 0 ? no_peer : rank_};
  }

  /// For a peer or tag that is out of range.
  void require_wildcards(std::string_view call, Direction direction, int peer, int tag) const {
    const bool receiving = direction == Direction::receive;
    if (!receiving && (peer == any_source || tag == any_tag)) {
      fail(ErrorCode::invalid_argument, call, ": only a receive takes ",
           peer == any_source ? "any_source" : "any_tag");
    }
    if (peer != no_peer && peer != any_source && (peer < 0 || peer >= peers_)) {
      fail(ErrorCode::invalid_argument, call, ": peer ", peer, " is not one of ", peers_, " ranks");
    }
    if (tag != any_tag && (tag < 0 || tag > largest_tag_)) {
      fail(ErrorCode::invalid_argument, call, ": tag ", tag, " is outside 0 to ", largest_tag_);
    }
  }

  BorrowedCommunicator borrowed_;
  MPI_Comm communicator_;
  int largest_tag_;
  bool cuda_aware_;
  std::atomic<int> reached_peer_ = no_peer;  ///< The last to which a plain array has gone.
  int is_inter_ = 0;
  int rank_ = 0;
  int peers_ = 0;  ///< The size of the remote group, for an intercommunicator.
};

}  // namespace

std::unique_ptr<detail::Messenger> make_messenger(const BorrowedCommunicator& communicator,
                                                  bool cuda_aware) {
  return std::make_unique<MpiMessenger>(communicator, cuda_aware);
}

int largest_tag(MPI_Comm communicator) {
  // With MPI_Init, only the world is sure to have the attribute.
  int* bound = nullptr;
  int found = 0;
  DTPACK_MPI_CALL(MPI_Comm_get_attr, has_world() ? MPI_COMM_WORLD : communicator, MPI_TAG_UB,
                  static_cast<void*>(&bound), &found);
  constexpr int guaranteed = 32767;
  return found != 0 ? *bound : guaranteed;
}

}  // namespace dtpack::mpi
