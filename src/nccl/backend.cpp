#include "nccl/backend.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "nccl/bootstrap.hpp"
#include "nccl/channel.hpp"
#include "nccl/messages.hpp"
#include "nccl/running_vote.hpp"

namespace dtpack::nccl {
namespace {

using detail::Array;
using detail::Backend;
using SharedCommunicator = std::shared_ptr<Communicator>;

/// Large enough that a launch is a small part of a chunk's time. Not measured.
constexpr std::int64_t chunk_bytes = 8 << 20;

std::optional<ncclDataType_t> type_of(Basic type) {
  switch (type) {
    case Basic::int8:
      return ncclInt8;
    case Basic::uint8:
      return ncclUint8;
    case Basic::int32:
      return ncclInt32;
    case Basic::uint32:
      return ncclUint32;
    case Basic::int64:
      return ncclInt64;
    case Basic::uint64:
      return ncclUint64;
    case Basic::float16:
      return ncclFloat16;
    case Basic::bfloat16:
      return ncclBfloat16;
    case Basic::float32:
      return ncclFloat32;
    case Basic::float64:
      return ncclFloat64;
    default:
      return std::nullopt;
  }
}

/// NCCL's min and max of reals drop a NaN, where dtpack's keep it.
std::optional<ncclRedOp_t> op_of(Basic type, Op op) {
  if (op == Op::sum) return ncclSum;
  if (op == Op::prod) return ncclProd;
  const bool is_real = type == Basic::float16 || type == Basic::bfloat16 ||
                       type == Basic::float32 || type == Basic::float64;
  if (is_real || (op != Op::min && op != Op::max)) return std::nullopt;
  return op == Op::min ? ncclMin : ncclMax;
}

int gpu_of(const Communicator& communicator) {
  int gpu = 0;
  DTPACK_NCCL_CALL(ncclCommCuDevice, communicator.get(), &gpu);
  return gpu;
}

Backend::Capabilities capabilities_of(Communicator& communicator) {
  static constexpr char library = 0;
  Backend::Capabilities capabilities{.gpu_staging = Memory::device,
                                     .host_chunk_bytes = chunk_bytes,
                                     .gpu_chunk_bytes = chunk_bytes,
                                     .library = &library};
  communicator.require_healthy("Comm");
  DTPACK_NCCL_CALL(ncclCommUserRank, communicator.get(), &capabilities.rank);
  DTPACK_NCCL_CALL(ncclCommCount, communicator.get(), &capabilities.size);
  return capabilities;
}

class NcclBackend final : public Backend, private detail::StreamLibrary {
 public:
  explicit NcclBackend(SharedCommunicator communicator)
      : Backend(capabilities_of(*communicator)),
        communicator_(std::move(communicator)),
        gpu_(gpu_of(*communicator_)) {
    const device::DeviceGuard guard(gpu_);
    side_.emplace();
    // Loading a kernel may wait for the GPU, which a waiting NCCL kernel would hold for ever.
    prepare(bytes(nullptr, 0, {.memory = Memory::device}));
    messenger_ = make_messenger(*communicator_, vote_.emplace(link(), rank(), size()));
  }

  [[nodiscard]] detail::Tags& begin_collective(std::string_view call) override {
    require_healthy(call);
    return tags_;
  }

  // NCCL matches by the order of the calls, and a run is queued whole, so all channels are alike.
  [[nodiscard]] std::unique_ptr<detail::Channel> open_channel(std::string_view call,
                                                              int /*tag*/) override {
    return make_channel(link(), call);
  }

  // ncclCommSplit would need NCCL 2.18.
  [[nodiscard]] std::shared_ptr<Backend> split(Bootstrap& all,
                                               std::span<const int> members) override {
    const auto own = std::ranges::find(members, rank()) - members.begin();
    return connect(all, {static_cast<int>(own), static_cast<int>(members.size()), members.front()},
                   gpu_);
  }

  [[nodiscard]] detail::Messenger* messenger() noexcept override { return messenger_.get(); }
  [[nodiscard]] StreamLibrary* stream_library() noexcept override { return this; }

  [[nodiscard]] bool takes_as_datatype(std::string_view call, const View& /*view*/,
                                       Route route) const override {
    require_route(call, route);
    return false;
  }

  // The vote comes first, since a mismatch is the cause of whatever NCCL then reports.
  void require_healthy(std::string_view call) override {
    vote_->read_finished_sums();
    communicator_->require_healthy(call);
  }

  void watch_queued_work(const detail::DefaultTimeout& timeout) override {
    communicator_->watch(gpu_, timeout);
  }
  void abort() noexcept override { communicator_->abort(); }
  void leave() noexcept override { communicator_->leave(); }

 private:
  [[nodiscard]] Link link() const { return {*communicator_, gpu_, side_->get()}; }

  [[nodiscard]] int gpu() const override { return gpu_; }

  [[nodiscard]] std::unique_ptr<detail::Channel> open_host_channel(std::string_view call) override {
    return make_host_channel(link(), call);
  }

  void record_refusal(const detail::Vote& vote) noexcept override { vote_->add_refusal(vote); }

  void record_call(std::string_view call, const detail::Vote& vote, Stream stream,
                   bool at_once) override {
    try {
      vote_->add(call, vote, stream, at_once);
    } catch (...) {
      // The other ranks have queued a sum that this one may not have.
      tags_.note_abandoned();
      throw;
    }
  }

  void broadcast(const Array& array, int root) override {
    communicator_->enqueue("broadcast", array.stream, [&] {
      DTPACK_NCCL_CALL(ncclBroadcast, array.data, array.data, array.bytes, ncclUint8, root,
                       communicator_->get(), array.stream.handle());
    });
  }

  void all_gather(const Array& array) override {
    const std::int64_t shard_bytes = array.bytes / size();
    communicator_->enqueue("all_gather", array.stream, [&] {
      DTPACK_NCCL_CALL(ncclAllGather, array.data + rank() * shard_bytes, array.data, shard_bytes,
                       ncclUint8, communicator_->get(), array.stream.handle());
    });
  }

  [[nodiscard]] bool reduces(Basic type, Op op) const override {
    return type_of(type) && op_of(type, op);
  }

  void all_reduce(const Array& array, Basic type, Op op) override {
    communicator_->enqueue("all_reduce", array.stream, [&] {
      DTPACK_NCCL_CALL(ncclAllReduce, array.data, array.data, array.bytes / Type(type).size(),
                       type_of(type).value(), op_of(type, op).value(), communicator_->get(),
                       array.stream.handle());
    });
  }

  void reduce(const Array& array, Basic type, Op op, int root) override {
    communicator_->enqueue("reduce", array.stream, [&] {
      DTPACK_NCCL_CALL(ncclReduce, array.data, array.data, array.bytes / Type(type).size(),
                       type_of(type).value(), op_of(type, op).value(), root, communicator_->get(),
                       array.stream.handle());
    });
  }

  void reduce_scatter(const Array& array, std::byte* shard, Basic type, Op op) override {
    communicator_->enqueue("reduce_scatter", array.stream, [&] {
      DTPACK_NCCL_CALL(ncclReduceScatter, array.data, shard,
                       array.bytes / size() / Type(type).size(), type_of(type).value(),
                       op_of(type, op).value(), communicator_->get(), array.stream.handle());
    });
  }

  SharedCommunicator communicator_;
  int gpu_;
  std::unique_ptr<detail::Messenger> messenger_;
  detail::Tags tags_{std::numeric_limits<int>::max()};
  std::optional<device::SideStream> side_;
  std::optional<RunningVote> vote_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(SharedCommunicator communicator) {
  return std::make_shared<NcclBackend>(std::move(communicator));
}

}  // namespace dtpack::nccl
