#include "mpi/backend/channel.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "comm/tuning.hpp"
#include "device/streams.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi/errors.hpp"
#include "mpi/policy.hpp"

namespace dtpack::mpi {
namespace {

using detail::Chunk;

MpiBuffer buffer_of(const Chunk& chunk) {
  if (chunk.layout == nullptr) return dense_buffer(chunk.data, chunk.bytes);
  return datatype_buffer(*chunk.layout);
}

class MpiChannel final : public detail::Channel {
 public:
  MpiChannel(std::string_view call, PrivateCommunicator& communicator, int tag)
      : call_(call), communicator_(communicator), tag_(tag) {}

  [[nodiscard]] bool is_open() override {
    require_running(call_);
    return communicator_.is_open();
  }

  void begin(std::optional<Stream> stream, std::int64_t /*rounds*/) override {
    require_running(call_);
    stream_ = stream;
  }

  void post(int slot, std::span<const Chunk> sends, std::span<const Chunk> receives) override {
    if (stream_) wait_for_kernels();
    Round& round = rounds_[slot];
    // The last round has left its requests null.
    round.messages.resize(receives.size() + sends.size());
    round.receives = receives.size();
    round.completed = 0;
    Message* next = round.messages.data();
    const bool may_guard = may_guard_receives(sends);
    for (const Chunk& chunk : receives) {
      const bool is_guarded =
          may_guard && chunk.layout == nullptr && avoids_single_copy(chunk.bytes);
      const MpiBuffer buffer =
          is_guarded ? guarded_buffer(chunk.data, chunk.bytes) : buffer_of(chunk);
      DTPACK_MPI_CALL(MPI_Irecv, buffer.address, buffer.count, buffer.datatype, chunk.peer, tag_,
                      communicator_.handle(), &next++->request);
    }
    for (const Chunk& chunk : sends) {
      const MpiBuffer buffer = buffer_of(chunk);
      DTPACK_MPI_CALL(MPI_Isend, buffer.address, buffer.count, buffer.datatype, chunk.peer, tag_,
                      communicator_.handle(), &next++->request);
    }
  }

  [[nodiscard]] bool complete(int slot) override {
    require_running(call_);
    Round& round = rounds_[slot];
    // One by one, since Open MPI 4 may hang in MPI_Testall after a truncated receive. The sends
    // come first, since small ones are done at once, and so cost nothing after the last arrival.
    for (; round.completed < round.messages.size(); ++round.completed) {
      Message& message = round.messages[round.messages.size() - 1 - round.completed];
      int is_done = 0;
      DTPACK_MPI_CALL(MPI_Test, &message.request, &is_done, &message.status);
      if (is_done == 0) return false;
    }
    return true;
  }

  [[nodiscard]] std::int64_t received_bytes(int slot, std::size_t index) const override {
    return bytes_in(rounds_[slot].messages[index].status);
  }

  // MPI cannot cancel a send, nor a receive that has met its message. That one is waited for, since
  // it would go on writing.
  void abandon() noexcept override {
    if (!is_running()) return;
    communicator_.note_strays();
    for (Round& round : rounds_) {
      for (Message& message : std::span(round.messages).first(round.receives)) {
        if (message.request == MPI_REQUEST_NULL) continue;
        MPI_Cancel(&message.request);
        MPI_Wait(&message.request, MPI_STATUS_IGNORE);
      }
    }
  }

  [[nodiscard]] bool is_sending() noexcept override {
    const auto is_active = [](Message& message) {
      int is_done = 0;
      if (message.request != MPI_REQUEST_NULL)
        MPI_Test(&message.request, &is_done, MPI_STATUS_IGNORE);
      return message.request != MPI_REQUEST_NULL;
    };
    return is_running() && std::ranges::any_of(rounds_, [&](Round& round) {
             return std::ranges::any_of(round.messages, is_active);
           });
  }

 private:
  struct Message {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
  };
  struct Round {
    std::vector<Message> messages;  ///< The receives come first.
    std::size_t receives = 0;
    std::size_t completed = 0;
  };

  /// A round that follows a stream may have device memory. One that sends only small messages, as
  /// a vote does, is likely to get small ones too, however much room it has for them.
  [[nodiscard]] bool may_guard_receives(std::span<const Chunk> sends) const {
    const auto is_large = [](const Chunk& chunk) {
      return chunk.bytes >= policy.single_copy_min_bytes;
    };
    return !stream_ && (sends.empty() || std::ranges::any_of(sends, is_large));
  }

  /// MPI knows no streams. It moves data only inside its own calls, so it is called meanwhile.
  void wait_for_kernels() {
    while (!device::is_idle(*stream_)) {
      bool has_transfers = false;
      for (int slot = 0; slot < detail::tuning::depth; ++slot) has_transfers |= !complete(slot);
      if (!has_transfers) return device::wait_for(*stream_);
    }
  }

  std::string_view call_;
  PrivateCommunicator& communicator_;
  int tag_;
  std::optional<Stream> stream_;
  std::array<Round, detail::tuning::depth> rounds_;
};

}  // namespace

std::unique_ptr<detail::Channel> make_channel(std::string_view call,
                                              PrivateCommunicator& communicator, int tag) {
  return std::make_unique<MpiChannel>(call, communicator, tag);
}

}  // namespace dtpack::mpi
