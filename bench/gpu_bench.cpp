// Each workload on the GPU, beside a device-to-device copy of the same payload: at its own size,
// which shows the cost of a launch, and grown, which shows bandwidth.
#include <algorithm>
#include <cstdio>
#include <memory>

#include "cli/gpu.hpp"
#include "cli/workloads.hpp"
#include "device/cuda_check.hpp"
#include "gpu_setup.hpp"
#include "gpu_variants.hpp"
#include "race.hpp"

namespace dtpack::bench {
namespace {

using device::check;

constexpr std::int64_t grown_payload_bytes = std::int64_t{256} << 20;
constexpr std::int64_t grown_span_bytes = std::int64_t{16} << 30;

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "cudaEventCreate");
  return {event, cudaEventDestroy};
}

/// `job` queues its work on the default stream.
Contender on_gpu(const char* name, const std::function<void()>& job) {
  return {name, [job](std::int64_t calls) {
            const Event start = make_event();
            const Event stop = make_event();
            check(cudaEventRecord(start.get()), "cudaEventRecord");
            for (std::int64_t call = 0; call < calls; ++call) job();
            check(cudaEventRecord(stop.get()), "cudaEventRecord");
            check(cudaEventSynchronize(stop.get()), "cudaEventSynchronize");
            float milliseconds = 0;
            check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()),
                  "cudaEventElapsedTime");
            return milliseconds / 1e3;
          }};
}

void measure(Races& races, benchmark::State& state, const GpuSetup& setup,
             void (GpuSetup::*operation)() const) {
  races.run(state, setup.payload_bytes(),
            {on_gpu("dtpack", [&] { (setup.*operation)(); }),
             on_gpu("copy", [&] { setup.copy_payload(); })});
}

/// Keeps the latest setup, since a grown one takes seconds to make and serves two races.
class SetupCache {
 public:
  const GpuSetup& get(const cli::Workload& workload, bool grown) {
    if (!setup_ || key_ != std::pair{workload.name, grown}) {
      setup_.reset();
      const std::int64_t span_bytes = std::min(grown_span_bytes, cli::gpu::free_bytes() / 2);
      setup_ = std::make_unique<GpuSetup>(grown ? workload.grown(grown_payload_bytes, span_bytes)
                                                : workload.type());
      key_ = {workload.name, grown};
    }
    return *setup_;
  }

  void clear() { setup_.reset(); }

 private:
  std::pair<std::string_view, bool> key_;
  std::unique_ptr<GpuSetup> setup_;
};

bool run_benchmarks(Races& races) {
  SetupCache setups;
  for (const bool grown : {false, true}) {
    for (const cli::Workload& workload : cli::workloads()) {
      const std::string name = std::string(workload.name) + (grown ? "/grown" : "/as_is");
      for (const auto& operation :
           {std::pair{"/pack", &GpuSetup::pack}, std::pair{"/unpack", &GpuSetup::unpack}}) {
        races.add(name + operation.first, [&races, &setups, workload, grown,
                                           move = operation.second](benchmark::State& state) {
          measure(races, state, setups.get(workload, grown), move);
        });
      }
    }
  }
  for (const Variant& variant : variants()) {
    races.add(variant.name + "/variant", [&races, &setups, variant](benchmark::State& state) {
      setups.clear();
      const VariantSetup setup = variant.make(grown_payload_bytes);
      races.run(state, setup.payload_bytes,
                {on_gpu("dtpack", setup.move), on_gpu("copy", setup.copy_payload)});
    });
  }
  benchmark::AddCustomContext("GPU", cli::gpu::name());
  return races.run_all({.tables = {"/as_is", "/grown", "/variant"}});
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  dtpack::bench::Races races;
  if (!races.read_options(argc, argv)) return 2;
  if (dtpack::device_count() == 0) {
    std::puts("gpu_bench: skipped, because there is no GPU");
    return 0;
  }
  return dtpack::bench::run_benchmarks(races) ? 0 : 1;
}
