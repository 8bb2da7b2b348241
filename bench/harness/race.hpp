// A race is a benchmark in which several contenders do one job, and dtpack is compared with the
// others.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/harness/race_table.hpp"
#include "workloads/timing.hpp"

namespace dtpack::bench {

using workloads::Contender;

template <class Job>
Contender on_cpu(const char* name, const Job& job) {
  return {name, [job](std::int64_t calls) {
            const auto start = std::chrono::steady_clock::now();
            for (std::int64_t call = 0; call < calls; ++call) {
              job();
              benchmark::ClobberMemory();
            }
            return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
          }};
}

/// Removes `flag` from a program's arguments. @returns whether it was among them.
bool take_flag(int& argc, char** argv, std::string_view flag);

/// The benchmarks of one program, and their results.
class Races {
 public:
  /// Takes Google Benchmark's options, `--verify_only`, with which nothing is timed, and
  /// `--ratios`, with which only one figure is printed for each race.
  /// A `rank` other than 0 prints only its failures, and writes no file.
  /// @returns false, having said so, if there are others.
  [[nodiscard]] bool read_options(int argc, char** argv, int rank = 0);

  /// Registers a benchmark. `body` verifies its contenders and calls `run`, or throws.
  void add(const std::string& name, const std::function<void(benchmark::State&)>& body);

  /// Gives the seconds of one call by each contender.
  using Timer = std::vector<double> (*)(const std::vector<Contender>&);

  /// The first contender is dtpack, with which the others are compared. Each gets a counter of its
  /// GB/s, and the label lists them. Counters that the body has set are printed beside them.
  void run(benchmark::State& state, std::int64_t payload_bytes,
           const std::vector<Contender>& contenders, Timer timer = best_of_rounds);

  struct Report {
    /// A table for each, of the races whose name holds it. By default, for each first part of a
    /// name.
    std::vector<std::string> tables{};
  };

  /// Runs the races that the options pick. @returns whether there were any, and none failed.
  [[nodiscard]] bool run_all(const Report& report);

 private:
  static std::vector<double> best_of_rounds(const std::vector<Contender>& contenders);

  bool reports_ = true;
  bool verifies_only_ = false;
  bool prints_ratios_ = false;
  std::string running_;
  std::vector<Result> results_;
  std::vector<std::string> failures_;
};

}  // namespace dtpack::bench
