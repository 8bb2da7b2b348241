#include "comm/mpi/transport.hpp"

#include <string_view>
#include <utility>

#include "comm/mpi/errors.hpp"
#include "comm/mpi/policy.hpp"
#include "comm/mpi/routing.hpp"
#include "comm/mpi/transfer.hpp"
#include "dtpack/mpi.hpp"
#include "move/validate.hpp"
#include "type/fail.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;
using detail::Operation;

/// A transfer with all that it borrows.
class OwningTransfer final : public Operation {
 public:
  OwningTransfer(std::string_view call, Direction direction, View view, const Envelope& envelope,
                 const MessageOptions& options, bool cuda_aware)
      : view_(std::move(view)),
        payload_(call, view_, options, cuda_aware),
        transfer_(direction, payload_, envelope) {}

  Status wait() override { return transfer_.wait(); }
  std::optional<Status> test() override { return transfer_.test(); }

 private:
  View view_;
  Payload payload_;
  Transfer transfer_;
};

int largest_tag() {
  int* bound = nullptr;
  int found = 0;
  DTPACK_MPI_CALL(MPI_Comm_get_attr, MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound),
                  &found);
  constexpr int guaranteed = 32767;
  return found != 0 ? *bound : guaranteed;
}

class MpiTransport final : public detail::Transport {
 public:
  MpiTransport(MPI_Comm communicator, bool cuda_aware)
      : communicator_(communicator), largest_tag_(largest_tag()), cuda_aware_(cuda_aware) {
    int is_inter = 0;
    DTPACK_MPI_CALL(MPI_Comm_rank, communicator, &rank_);
    DTPACK_MPI_CALL(MPI_Comm_size, communicator, &size_);
    DTPACK_MPI_CALL(MPI_Comm_test_inter, communicator, &is_inter);
    peers_ = size_;
    if (is_inter != 0) DTPACK_MPI_CALL(MPI_Comm_remote_size, communicator, &peers_);
  }

  [[nodiscard]] int rank() const noexcept override { return rank_; }
  [[nodiscard]] int size() const noexcept override { return size_; }

  void send(const View& source, int peer, const MessageOptions& options) const override {
    const Envelope to = envelope("send", Direction::send, peer, options.tag);
    if (peer != no_peer) mpi::send(Payload("send", source, options, cuda_aware_), to);
  }

  [[nodiscard]] Status recv(const View& destination, int peer,
                            const MessageOptions& options) const override {
    const Envelope from = envelope("recv", Direction::receive, peer, options.tag);
    if (peer == no_peer) return {};
    return receive(Payload("recv", destination, options, cuda_aware_), from);
  }

  [[nodiscard]] std::unique_ptr<Operation> isend(const View& source, int peer,
                                                 const MessageOptions& options) const override {
    const Envelope to = envelope("isend", Direction::send, peer, options.tag);
    if (peer == no_peer) return nullptr;
    return std::make_unique<OwningTransfer>("isend", Direction::send, source, to, options,
                                            cuda_aware_);
  }

  [[nodiscard]] std::unique_ptr<Operation> irecv(const View& destination, int peer,
                                                 const MessageOptions& options) const override {
    const Envelope from = envelope("irecv", Direction::receive, peer, options.tag);
    if (peer == no_peer) return nullptr;
    // Only host memory can be fenced, and a nonblocking receive cannot measure its message first.
    const bool needs_fence =
        policy.overruns_receive_buffers && (options.checked || detail::checked_by_environment());
    return std::make_unique<OwningTransfer>("irecv", Direction::receive, destination, from, options,
                                            cuda_aware_ && !needs_fence);
  }

  [[nodiscard]] Status sendrecv(const View& source, int to, const View& destination, int from,
                                bool in_place, const MessageOptions& options) const override {
    const Envelope outward = envelope("sendrecv", Direction::send, to, options.tag);
    const Envelope inward = envelope("sendrecv", Direction::receive, from, options.tag);
    if (from == no_peer) {
      if (to != no_peer) mpi::send(Payload("sendrecv", source, options, cuda_aware_), outward);
      return {};
    }
    const Payload incoming("sendrecv", destination, options, cuda_aware_);
    if (to == no_peer) return receive(incoming, inward);

    MessageOptions source_options = options;
    if (in_place) source_options.route = Route::packed;
    const Payload outgoing("sendrecv", source, source_options, cuda_aware_);
    const ErrorsReturn once_for_all_calls(communicator_);
    Transfer sending(Direction::send, outgoing, outward);
    const Status status = receive(incoming, inward);
    sending.wait();
    return status;
  }

  [[nodiscard]] Explanation explain(const View& view,
                                    const MessageOptions& options) const override {
    return explain_message(view, options.route, cuda_aware_);
  }

 private:
  [[nodiscard]] Envelope envelope(std::string_view call, Direction direction, int peer,
                                  int tag) const {
    require_running(call);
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
    return {communicator_, peer, tag};
  }

  MPI_Comm communicator_;
  int largest_tag_;
  bool cuda_aware_;
  int rank_ = 0;
  int size_ = 0;
  int peers_ = 0;  ///< The size of the remote group, for an intercommunicator.
};

}  // namespace

std::shared_ptr<const detail::Transport> make_transport(MPI_Comm communicator,
                                                        const CommOptions& options) {
  require_running("Comm");
  if (communicator == MPI_COMM_NULL) {
    fail(ErrorCode::invalid_argument, "Comm: the communicator is MPI_COMM_NULL");
  }
  const ErrorsReturn errors_return(communicator);
  return std::make_shared<const MpiTransport>(
      communicator, options.cuda_aware ? *options.cuda_aware : mpi_is_cuda_aware());
}

}  // namespace dtpack::mpi
