#include "gpu_races.hpp"

#include <cstdio>
#include <memory>

#include "cli/gpu.hpp"
#include "device/cuda_check.hpp"
#include "dtpack/memory.hpp"

namespace dtpack::bench {
namespace {

using device::check;
using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

constexpr double very_long_seconds = 0.1;

Event record_event() {
  cudaEvent_t handle = nullptr;
  check(cudaEventCreate(&handle), "cudaEventCreate");
  Event event(handle, cudaEventDestroy);
  check(cudaEventRecord(handle, race_stream()), "cudaEventRecord");
  return event;
}

double seconds_of(const Job& job, std::int64_t calls) {
  const Event start = record_event();
  for (std::int64_t call = 0; call < calls; ++call) job();
  const Event stop = record_event();
  check(cudaEventSynchronize(stop.get()), "cudaEventSynchronize");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime");
  return milliseconds / 1e3;
}

}  // namespace

cudaStream_t race_stream() {
  static auto* const stream = [] {
    cudaStream_t created = nullptr;
    check(cudaStreamCreate(&created), "cudaStreamCreate");
    return created;
  }();
  return stream;
}

Contender on_gpu(const std::string& name, const Job& job) {
  return {name, [job, last = 0.0](std::int64_t calls) mutable {
            const auto count = static_cast<double>(calls);
            if (last < very_long_seconds) last = seconds_of(job, calls) / count;
            return last * count;
          }};
}

void GpuRaces::add(const std::string& name, const std::function<GpuRace()>& set_up) {
  races_.add(name, [this, name, set_up](benchmark::State& state) {
    const GpuRace race = set_up();
    const Contender copy = on_gpu("copy", race.copy);
    std::vector<Contender> contenders{
        on_gpu("dtpack", race.move), copy, {"floor", [&](std::int64_t calls) {
                                              return copy.time(calls) * race.traffic;
                                            }}};
    contenders.insert(contenders.end(), race.others.begin(), race.others.end());
    races_.run(state, race.payload_bytes, contenders);
    if (!state.counters.contains("dtpack")) return;
    for (const Target& target : race.targets) {
      const Verdict& verdict = verdicts_.emplace_back(
          Verdict{name, target, state.counters.at("dtpack"), state.counters.at(target.against)});
      state.counters["x " + target.against] = verdict.rate / verdict.other_rate;
      state.counters["target x " + target.against] = target.ratio;
    }
  });
}

void GpuRaces::print_verdicts() const {
  std::printf("\n%-32s %9s  %-12s %9s %7s %7s\n", "Targets", "GB/s", "against", "GB/s", "ratio",
              "target");
  std::size_t met = 0;
  for (const auto& [race, target, rate, other_rate] : verdicts_) {
    const bool is_met = rate >= target.ratio * other_rate;
    met += is_met ? 1 : 0;
    std::printf("%-32s %9.2f  %-12s %9.2f %7.2f %7.2f  %s\n", race.c_str(), rate,
                target.against.c_str(), other_rate, rate / other_rate, target.ratio,
                is_met ? "met" : "MISSED");
  }
  std::printf("%zu of %zu targets met on: %s\n", met, verdicts_.size(), cli::gpu::name().c_str());
}

int GpuRaces::run(int argc, char** argv) {
  if (!races_.read_options(argc, argv)) return 2;
  if (device_count() == 0) {
    std::puts("Skipped, because there is no GPU");
    return 0;
  }
  benchmark::AddCustomContext("GPU", cli::gpu::name());
  const bool is_right = races_.run_all({});
  print_verdicts();
  return is_right ? 0 : 1;
}

}  // namespace dtpack::bench
