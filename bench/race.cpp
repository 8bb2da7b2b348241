#include "race.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>

namespace dtpack::bench {
namespace {

constexpr int rounds = 15;
/// Far above the clocks' resolution, yet short enough that some rounds run undisturbed.
constexpr double min_round_seconds = 0.002;

std::int64_t calls_per_round(const Contender& contender) {
  contender.time(1);
  std::int64_t calls = 1;
  // The better of two, because one interruption would leave every round too short.
  while (std::min(contender.time(calls), contender.time(calls)) < min_round_seconds) calls *= 2;
  return calls;
}

void print_rates(const std::vector<double>& rates) {
  for (const double rate : rates) std::printf(" %9.2f", rate);
  for (std::size_t i = 1; i < rates.size(); ++i) std::printf(" %9.2f", rates[0] / rates[i]);
}

}  // namespace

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
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what it registers.
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->Iterations(rounds)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

void Races::run(benchmark::State& state, std::int64_t payload_bytes,
                const std::vector<Contender>& contenders) {
  std::vector<std::int64_t> calls(contenders.size());
  std::ranges::transform(contenders, calls.begin(), calls_per_round);
  std::vector<double> best(contenders.size());
  while (state.KeepRunning()) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      contenders[i].time(1);  // Leaves the caches as this contender would have them.
      const double seconds = contenders[i].time(calls[i]) / static_cast<double>(calls[i]);
      best[i] = std::max(best[i], static_cast<double>(payload_bytes) / seconds / 1e9);
      if (i == 0) state.SetIterationTime(seconds);
    }
  }
  contender_names_.clear();
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    state.counters[contenders[i].name] = best[i];
    contender_names_.push_back(contenders[i].name);
  }
  results_.push_back({running_, payload_bytes, best});
}

void Races::print_table(const std::string& part) const {
  std::vector<Result> rows;
  std::ranges::copy_if(results_, std::back_inserter(rows), [&](const Result& result) {
    return result.name.find(part) != std::string::npos;
  });
  if (rows.empty()) return;

  std::printf("\nGB/s of payload, best of %d rounds; then dtpack's speed over each other's\n",
              rounds);
  std::printf("%-28s %10s", "", "bytes");
  for (const std::string& name : contender_names_) std::printf(" %9s", name.c_str());
  for (std::size_t i = 1; i < contender_names_.size(); ++i) {
    std::printf(" %9s", ("x " + contender_names_[i]).c_str());
  }
  std::printf(" %10s\n", "dtpack us");

  std::vector<double> means(contender_names_.size(), 1.0);
  for (const Result& row : rows) {
    const auto bytes = static_cast<double>(row.payload_bytes);
    std::printf("%-28s %10.0f", row.name.c_str(), bytes);
    print_rates(row.gb_per_second);
    std::printf(" %10.3f\n", bytes / row.gb_per_second[0] / 1e3);
    for (std::size_t i = 0; i < means.size(); ++i) {
      means[i] *= std::pow(row.gb_per_second[i], 1.0 / static_cast<double>(rows.size()));
    }
  }
  std::printf("%-39s", ("geometric mean of " + std::to_string(rows.size())).c_str());
  print_rates(means);
  std::printf("\n");
}

void Races::print_failures() const {
  for (const std::string& failure : failures_) std::printf("FAILED %s\n", failure.c_str());
}

}  // namespace dtpack::bench
