// Races on the GPU, and how they stand against their targets.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "race.hpp"

namespace dtpack::bench {

/// Queues some work on `race_stream()`.
using Job = std::function<void()>;

/// It is ordered with the legacy default stream, which cudaMemcpyBatchAsync itself refuses.
[[nodiscard]] cudaStream_t race_stream();

/// Timed with events. A job that takes very long is timed once, and that time stands for all.
[[nodiscard]] Contender on_gpu(const std::string& name, const Job& job);

/// dtpack should be at least `ratio` times as fast as the contender `against`.
struct Target {
  std::string against;
  double ratio = 0;
};

namespace targets {
inline const Target long_blocks{"copy", 0.90};
inline const Target transposes{"copy", 0.85};
inline const Target short_blocks{"floor", 0.80};
inline const Target arithmetic{"floor", 0.85};
inline const Target small_pack{"launch", 1 / 1.3};
inline const Target halo{"separate", 5};
inline constexpr std::int64_t long_block_bytes = 128;
}  // namespace targets

struct GpuRace {
  std::int64_t payload_bytes;
  Job move;
  Job copy;  ///< Of as many bytes, device to device.
  /// The bytes that the move must read and write, over those of the copy. The floor is the time
  /// that they would take at the copy's speed.
  double traffic;
  std::vector<Target> targets{};
  std::vector<Contender> others{};
};

class GpuRaces {
 public:
  /// `set_up` verifies the contenders, or throws.
  void add(const std::string& name, const std::function<GpuRace()>& set_up);
  /// The program's main function, once the races are added.
  [[nodiscard]] int run(int argc, char** argv);

 private:
  struct Verdict {
    std::string race;
    Target target;
    double rate;
    double other_rate;
  };

  void print_verdicts() const;

  Races races_;
  std::vector<Verdict> verdicts_;
};

}  // namespace dtpack::bench
