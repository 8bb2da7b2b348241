#include "bench/harness/race.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>

namespace dtpack::bench {
namespace {

class Silence : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

}  // namespace

bool take_flag(int& argc, char** argv, std::string_view flag) {
  const int before = argc;
  argc = static_cast<int>(std::remove(argv + 1, argv + argc, flag) - argv);
  return argc != before;
}

bool Races::read_options(int argc, char** argv, int rank) {
  reports_ = rank == 0;
  const auto is_for_rank_0 = [&](std::string_view option) {
    return !reports_ && option.starts_with("--benchmark_out=");
  };
  argc = static_cast<int>(std::remove_if(argv + 1, argv + argc, is_for_rank_0) - argv);
  benchmark::Initialize(&argc, argv);
  verifies_only_ = take_flag(argc, argv, "--verify_only");
  prints_ratios_ = take_flag(argc, argv, "--ratios");
  return !benchmark::ReportUnrecognizedArguments(argc, argv);
}

void Races::add(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  const auto guarded = [this, name, body](benchmark::State& state) {
    running_ = name;
    try {
      body(state);
    } catch (const std::exception& error) {
      failures_.push_back(name + ": " + error.what());
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

std::vector<double> Races::best_of_rounds(const std::vector<Contender>& contenders) {
  return workloads::best_call_seconds(contenders,
                                      {.min_rounds = 3, .max_rounds = 15, .total_seconds = 0.3});
}

void Races::run(benchmark::State& state, std::int64_t payload_bytes,
                const std::vector<Contender>& contenders, Timer timer) {
  while (state.KeepRunning()) {
    if (verifies_only_) continue;
    const std::vector<double> seconds = timer(contenders);
    const auto bytes = static_cast<double>(payload_bytes);
    Result result{running_, bytes};
    for (const auto& [name, counter] : state.counters)
      result.notes.push_back({name, counter.value});
    std::string label;
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      label.append(i == 0 ? "" : "|").append(contenders[i].name);
      result.rates.push_back({contenders[i].name, bytes / seconds[i] / 1e9});
      state.counters[contenders[i].name] = result.rates.back().value;
    }
    state.SetLabel(label);
    state.counters["bytes"] = bytes;
    state.SetIterationTime(seconds[0]);
    results_.push_back(result);
  }
}

bool Races::run_all(const Report& report) {
  Silence silence;
  const bool prints_all = reports_ && !prints_ratios_;
  const bool ran = benchmark::RunSpecifiedBenchmarks(prints_all ? nullptr : &silence) > 0;
  if (prints_all) print_tables(results_, report.tables);
  if (reports_ && prints_ratios_) print_ratios(results_);
  for (const std::string& failure : failures_) std::printf("FAILED %s\n", failure.c_str());
  return ran && failures_.empty();
}

}  // namespace dtpack::bench
