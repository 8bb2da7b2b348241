// Times several ways of doing one job in interleaved rounds, so that all of them meet the same
// disturbances, and keeps the best round of each.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace dtpack::bench {

struct Contender {
  std::string name;
  /// Does the job so many times, and returns the seconds that took.
  std::function<double(std::int64_t calls)> time;
};

/// The benchmarks of one program, and their results.
class Races {
 public:
  /// Registers a benchmark. `body` verifies its contenders and calls `run`, or throws.
  void add(const std::string& name, const std::function<void(benchmark::State&)>& body);

  /// Every race has the same contenders in the same order, with dtpack first.
  void run(benchmark::State& state, std::int64_t payload_bytes,
           const std::vector<Contender>& contenders);

  /// Prints the races whose name holds `part`: GB/s, dtpack's ratio to the others, and means.
  void print_table(const std::string& part = "") const;

  [[nodiscard]] bool failed() const { return !failures_.empty(); }
  void print_failures() const;

 private:
  struct Result {
    std::string name;
    std::int64_t payload_bytes;
    std::vector<double> gb_per_second;  ///< By contender.
  };

  std::string running_;
  std::vector<std::string> contender_names_;
  std::vector<Result> results_;
  std::vector<std::string> failures_;
};

}  // namespace dtpack::bench
