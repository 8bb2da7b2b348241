// MPI as a backend. The schedules use only its point-to-point calls. Its non-blocking collectives
// cannot be cancelled, take no device memory in Open MPI, and choose the order of a sum's terms by
// its size.
#include "mpi/backend/backend.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/quietly.hpp"
#include "comm/comm_state.hpp"
#include "dtpack/mpi.hpp"
#include "mpi/backend/channel.hpp"
#include "mpi/backend/launcher.hpp"
#include "mpi/backend/messenger.hpp"
#include "mpi/backend/routing.hpp"
#include "mpi/errors.hpp"
#include "mpi/policy.hpp"
#include "view/view_access.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;

detail::Backend::Capabilities capabilities_of(MPI_Comm communicator, bool cuda_aware) {
  int thread_level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&thread_level);
  detail::Backend::Capabilities result{.gpu_staging = cuda_aware ? Memory::device : Memory::pinned,
                                       .host_chunk_bytes = policy.host_chunk_bytes,
                                       .gpu_chunk_bytes = policy.gpu_chunk_bytes,
                                       .is_thread_safe = thread_level == MPI_THREAD_MULTIPLE,
                                       .library = &policy};
  DTPACK_MPI_CALL(MPI_Comm_rank, communicator, &result.rank);
  DTPACK_MPI_CALL(MPI_Comm_size, communicator, &result.size);
  return result;
}

class MpiBackend final : public detail::Backend {
 public:
  MpiBackend(const BorrowedCommunicator& communicator, bool cuda_aware)
      : Backend(capabilities_of(communicator.handle(), cuda_aware)),
        communicator_(communicator),
        cuda_aware_(cuda_aware),
        messenger_(make_messenger(communicator, cuda_aware)) {
    DTPACK_MPI_CALL(MPI_Comm_test_inter, communicator.handle(), &is_inter_);
  }
  MpiBackend(const MpiBackend&) = delete;
  MpiBackend& operator=(const MpiBackend&) = delete;
  ~MpiBackend() override {
    messenger_.reset();
    if (!is_owner_ || !is_running()) return;
    // A message that is left on it would come to the next communicator with its context.
    MPI_Comm owned = communicator_.handle();
    if (has_waiting_message(owned)) return;
    // Open MPI could not survive its end while an abandoned first collective duplicates it.
    detail::quietly([&] {
      if (!private_ || !private_->is_opening()) MPI_Comm_free(&owned);
    });
  }

  [[nodiscard]] detail::Tags& begin_collective(std::string_view call) override {
    require_running(call);
    if (is_inter_ != 0) fail(ErrorCode::unsupported, call, ": it takes no intercommunicator");
    if (private_ == nullptr) {
      communicator_.require_alive(call);
      private_ = PrivateCommunicator::of(communicator_.handle());
    }
    return private_->tags();
  }

  [[nodiscard]] std::unique_ptr<detail::Channel> open_channel(std::string_view call,
                                                              int tag) override {
    return make_channel(call, *private_, tag);
  }

  [[nodiscard]] std::shared_ptr<Backend> split(Bootstrap& /*all*/,
                                               std::span<const int> members) override {
    const auto key = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
    MPI_Comm part = MPI_COMM_NULL;
    DTPACK_MPI_CALL(MPI_Comm_split, private_->handle(), members[0], key, &part);
    try {
      auto backend = std::make_shared<MpiBackend>(BorrowedCommunicator(part), cuda_aware_);
      backend->is_owner_ = true;
      return backend;
    } catch (...) {
      MPI_Comm_free(&part);
      throw;
    }
  }

  [[nodiscard]] detail::Messenger* messenger() noexcept override { return messenger_.get(); }

  [[nodiscard]] detail::SharedMemoryRoute* shared_memory() override {
    if (private_ != nullptr) return &private_->shared_memory();
    // Another Comm may have made collectives on the communicator, which keeps what they have made.
    communicator_.require_alive("explain");
    const auto found = PrivateCommunicator::find(communicator_.handle());
    return found ? &found->shared_memory() : nullptr;
  }

  [[nodiscard]] std::optional<detail::CartesianGrid> cartesian_grid(
      std::string_view call) const override {
    require_running(call);
    communicator_.require_alive(call);
    int topology = MPI_UNDEFINED;
    DTPACK_MPI_CALL(MPI_Topo_test, communicator_.handle(), &topology);
    if (topology != MPI_CART) return std::nullopt;
    int dimensions = 0;
    DTPACK_MPI_CALL(MPI_Cartdim_get, communicator_.handle(), &dimensions);
    std::vector<int> ranks(dimensions);
    std::vector<int> periodic(dimensions);
    std::vector<int> place(dimensions);
    DTPACK_MPI_CALL(MPI_Cart_get, communicator_.handle(), dimensions, ranks.data(), periodic.data(),
                    place.data());
    return detail::CartesianGrid{{ranks.begin(), ranks.end()}, {periodic.begin(), periodic.end()}};
  }

  // No rank sends itself such a message, so the probe fails, and only then does MPI make progress.
  void make_progress(std::string_view call) override {
    require_running(call);
    int found = 0;
    DTPACK_MPI_CALL(MPI_Iprobe, rank(), 0, private_->handle(), &found, MPI_STATUS_IGNORE);
  }

  [[nodiscard]] bool takes_as_datatype(std::string_view call, const View& view,
                                       Route route) const override {
    if (choose_routing(call, view, route, cuda_aware_).way != Routing::Way::datatype) return false;
    return route == Route::datatype || prefers_datatype_to_chunks(detail::ViewLayout(view).nest());
  }

  [[nodiscard]] PrivateCommunicator& private_communicator() const { return *private_; }

 private:
  BorrowedCommunicator communicator_;
  bool cuda_aware_;
  bool is_owner_ = false;
  int is_inter_ = 0;
  std::unique_ptr<detail::Messenger> messenger_;
  std::shared_ptr<PrivateCommunicator> private_;
};

std::shared_ptr<detail::CommState> make_state(MPI_Comm communicator, const CommOptions& options) {
  const BorrowedCommunicator borrowed(communicator);
  if (options.progress_thread)
    call_before_end(CleanUp::progress_threads, detail::wait_for_background_polls);
  const ErrorsReturn errors_return(communicator);
  require_launched_ranks(communicator);
  const bool cuda_aware = options.cuda_aware ? *options.cuda_aware : mpi_is_cuda_aware();
  return std::make_shared<detail::CommState>(std::make_shared<MpiBackend>(borrowed, cuda_aware),
                                             options);
}

}  // namespace

MPI_Comm begin_collective(std::string_view call, const Comm& comm) {
  detail::CommState& state = detail::CommAccess::state(comm);
  const auto* backend = dynamic_cast<const MpiBackend*>(&state.backend());
  if (backend == nullptr)
    fail(ErrorCode::unsupported, call,
         ": it needs a Comm over MPI, not NCCL or shared memory alone");
  static_cast<void>(state.begin_collective(call));
  PrivateCommunicator& own = backend->private_communicator();
  wait_until(state, call, [&] { return own.is_open(); });
  return own.handle();
}

}  // namespace dtpack::mpi

dtpack::Comm::Comm(MPI_Comm communicator, const CommOptions& options)
    : state_(mpi::make_state(communicator, options)) {}
