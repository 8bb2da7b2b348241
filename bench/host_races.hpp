// The host benchmark's three groups. Each has its own contenders, and so its own table.
#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>

#include "cli/sample.hpp"
#include "race.hpp"

namespace dtpack::bench {

void add_pack_races(Races& races);
void add_accumulate_races(Races& races);
void add_index_races(Races& races);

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

/// Throws unless each of `others` leaves all of `destination`, so gaps and margins too, as the
/// plain `loop` does. `reset` fills it before each.
void verify(const cli::Sample& destination, const std::function<void()>& reset,
            const Contender& loop, std::initializer_list<Contender> others);

}  // namespace dtpack::bench
