#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdlib>

#include "comm/gpu.hpp"
#include "launcher.hpp"
#include "machine.hpp"
#include "spy.hpp"
#include "support/expect.hpp"

#if DTPACK_HAS_CUDA
#include "support/cuda.hpp"
#endif

namespace dtpack::test {
namespace {

using Carrier = Setting::Carrier;
using Sharing = Setting::Sharing;

constexpr const char* host_id = "DTPACK_HOST_ID";

class MpiLauncher final : public Launcher {
 public:
  explicit MpiLauncher(Setting setting) : setting_(std::move(setting)) {}
  MpiLauncher(const MpiLauncher&) = delete;
  MpiLauncher& operator=(const MpiLauncher&) = delete;
  ~MpiLauncher() override {
    for (MPI_Comm& duplicate : duplicates_) MPI_Comm_free(&duplicate);
    unsetenv(host_id);  // NOLINT(concurrency-mt-unsafe)
  }

  [[nodiscard]] int rank() const override { return world_.rank(); }
  [[nodiscard]] int size() const override { return world_.size(); }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const int bytes = static_cast<int>(own.size());
    MPI_Allgather(own.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
  }

  void set_up() override {
    if (setting_.sharing == Sharing::two_machines) {
      // The world's ranks must have found one another before they are parted.
      world_.barrier();
      setenv(host_id, rank() % 2 == 0 ? "even" : "odd", 1);  // NOLINT(concurrency-mt-unsafe)
    }
    if (setting_.odd_ranks == Memory::host) return;
    DTPACK_SKIP_WITHOUT_GPU();
#if DTPACK_HAS_CUDA
    if (setting_.carrier == Carrier::nccl) {
      if (!DTPACK_WITH_NCCL) GTEST_SKIP() << "this build has no NCCL";
      if (!has_gpu_for_each(size())) GTEST_SKIP() << "NCCL needs a GPU for each rank";
      device::check(cudaSetDevice(rank() % device_count()), "cudaSetDevice");
    }
#endif
    if (!is_aware()) return;
    device_access_ = let_mpi_reach_device();
    if (!device_access_) GTEST_SKIP() << "this MPI is not CUDA-aware";
  }

  Comm world() override { return world_; }

  Comm comm() override {
    if (setting_.sharing == Sharing::two_machines) return new_comm({});
    if (setting_.carrier != Carrier::nccl) {
      return Comm(MPI_COMM_WORLD,
                  {.cuda_aware = is_aware(), .shared_memory = setting_.sharing != Sharing::none});
    }
    // Making one takes a real NCCL a second or so.
    static const auto* const shared = new Comm(new_comm({}));
    return *shared;
  }

  Comm new_comm(CommOptions options) override {
#if DTPACK_WITH_NCCL
    if (setting_.carrier == Carrier::nccl) return Comm::nccl(world_, options);
#endif
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicates_.emplace_back());
    options.cuda_aware = is_aware();
    if (setting_.sharing == Sharing::none) options.shared_memory = false;
    return Comm(duplicates_.back(), options);
  }

  std::map<int, int>& sent_to() override { return test::sent_to(); }

 private:
  [[nodiscard]] bool is_aware() const { return setting_.carrier == Carrier::cuda_aware_mpi; }

  Setting setting_;
  Comm world_{MPI_COMM_WORLD};
  std::vector<MPI_Comm> duplicates_;
  std::shared_ptr<const void> device_access_;
};

}  // namespace

std::vector<Setting> host_settings() {
  const auto host = [](const char* name, Sharing sharing) {
    return Setting{.name = name, .even_ranks = Memory::host, .sharing = sharing};
  };
  return {host("host", Sharing::all), host("host_over_mpi", Sharing::none),
          host("host_on_two_machines", Sharing::two_machines)};
}

std::vector<Setting> gpu_settings_over_mpi() {
  return {{"pinned", Memory::pinned},
          {"device_staged", Memory::device},
          {"device_aware", Memory::device, Memory::device, Carrier::cuda_aware_mpi},
          {"host_and_managed", Memory::host, Memory::managed}};
}

std::vector<Setting> nccl_settings() {
  return {{"nccl", Memory::device, Memory::device, Carrier::nccl}};
}

std::shared_ptr<Launcher> own_launcher(const Setting& setting) {
  return std::make_shared<MpiLauncher>(setting);
}

void run_ranks(const Setting& /*setting*/, const std::function<std::function<void()>()>& prepare) {
  prepare()();
}

}  // namespace dtpack::test
