// The two-rank benchmark's groups.
#pragma once

#include <algorithm>
#include <span>

#include "bench/harness/race.hpp"
#include "bench/harness/two_ranks.hpp"
#include "dtpack/comm.hpp"

namespace dtpack::bench {

/// The two ranks as dtpack joins them by default, and as it would if they were on two machines.
struct Comms {
  Comm world;
  Comm no_shared_memory;
};

/// Gives this rank's own values. They are integers, so every order of summing gives the same bits.
inline void fill_with_terms(std::span<float> values) {
  constexpr int prime = 1'000'003;
  std::ranges::generate(values, [n = 17 * workloads::world_rank()]() mutable {
    return static_cast<float>(++n % prime);
  });
}

void add_transfer_races(Races& races, const Comms& comms);
void add_all_reduce_races(Races& races, const Comms& comms);
void add_all_to_all_races(Races& races, const Comms& comms);
void add_collective_races(Races& races, const Comms& comms);
void add_pattern_races(Races& races, const Comms& comms);
void add_memory_benchmarks(const Comm& world);

}  // namespace dtpack::bench
