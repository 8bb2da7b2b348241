#include "fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ostream>

#include "comm/gpu.hpp"
#include "device/runtime.hpp"
#include "machine.hpp"

#if DTPACK_HAS_CUDA
#include "support/cuda.hpp"
#endif

namespace dtpack::test {

std::ostream& operator<<(std::ostream& out, const Setting& setting) { return out << setting.name; }

std::vector<Setting> gpu_settings_over_mpi() {
  return {{"pinned", Memory::pinned},
          {"device_staged", Memory::device},
          {"device_aware", Memory::device, Memory::device, Setting::Carrier::cuda_aware_mpi},
          {"host_and_managed", Memory::host, Memory::managed}};
}

void OnRanks::SetUp() {
  const bool is_aware = GetParam().carrier == Setting::Carrier::cuda_aware_mpi;
  comm = Comm(MPI_COMM_WORLD, {.cuda_aware = is_aware});
  if (GetParam().odd_ranks == Memory::host) return;
  DTPACK_SKIP_WITHOUT_GPU();
#if DTPACK_HAS_CUDA
  if (is_nccl()) {
    if (!DTPACK_WITH_NCCL) GTEST_SKIP() << "this build has no NCCL";
    if (!has_gpu_for_each(ranks)) GTEST_SKIP() << "NCCL needs a GPU for each rank";
    device::check(cudaSetDevice(rank % device_count()), "cudaSetDevice");
#if DTPACK_WITH_NCCL
    // Making one takes a real NCCL a second or so.
    static const auto* const shared = new Comm(Comm::nccl(world));
    comm = *shared;
#endif
  }
  if (memory != Memory::host) {
    const auto owner = std::make_shared<OwnStream>();
    stream = owner->get();
    stream_owner_ = owner;
  }
#endif
  if (!is_aware) return;
  device_access_ = let_mpi_reach_device();
  if (!device_access_) GTEST_SKIP() << "this MPI is not CUDA-aware";
}

void OnRanks::TearDown() {
  if (stream.given()) comm.synchronize(stream);
  MPI_Barrier(MPI_COMM_WORLD);
}

Tensor OnRanks::make(Basic type, const Shape& shape, const Bytes& values, int variant) const {
  return {type, shape, static_cast<Tensor::Strides>((rank + variant) % 4), memory, values};
}

Shape OnRanks::uneven_sizes(std::int64_t scale) const {
  Shape sizes;
  for (int shard = 0; shard < ranks; ++shard) sizes.push_back(shard == 1 ? 0 : (3 + shard) * scale);
  return sizes;
}

std::int64_t OnRanks::start_of(const Shape& sizes, int shard) const {
  return std::accumulate(sizes.begin(), sizes.begin() + shard, std::int64_t{0});
}

class ScratchMeter::Counting final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Memory memory) override {
    held[memory] += static_cast<std::int64_t>(bytes);
    peaks[memory] = std::max(peaks[memory], held[memory]);
    return memory == Memory::host ? std::malloc(bytes) : device::cuda_allocate(bytes, memory);
  }
  void deallocate(void* block, std::size_t bytes, Memory memory) noexcept override {
    held[memory] -= static_cast<std::int64_t>(bytes);
    memory == Memory::host ? std::free(block) : device::cuda_free(block, memory);
  }

  std::map<Memory, std::int64_t> held;
  std::map<Memory, std::int64_t> peaks;
};

ScratchMeter::ScratchMeter() : counting_(std::make_shared<Counting>()) {
  release_cached_memory();
  set_allocator(counting_);
}

ScratchMeter::~ScratchMeter() { set_allocator(nullptr); }

std::int64_t ScratchMeter::peak(Memory memory) const { return counting_->peaks[memory]; }

std::int64_t ScratchMeter::peak() const {
  return peak(Memory::host) + peak(Memory::pinned) + peak(Memory::device);
}

}  // namespace dtpack::test
