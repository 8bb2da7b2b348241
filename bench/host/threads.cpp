// Two threads against one, beside what two threads of memcpy gain.
#include "host/threads.hpp"
#include "bench/host/shapes.hpp"
#include "bench/host/transfer.hpp"
#include "host/thread_pool.hpp"

namespace dtpack::bench {
namespace {

void race_threads(Races& races, benchmark::State& state, const Type& type, Way way) {
  Transfer transfer(type, way);
  races.run(state, transfer.size(),
            {transfer.by_dtpack("dtpack", {.threads = 2}), transfer.by_dtpack("dtpack_one"),
             transfer.by_memcpy("memcpy", /*threads=*/2), transfer.by_memcpy("memcpy_one")});
}

}  // namespace

void add_thread_races(Races& races) {
  if (host::pool_cores() < 2) return;
  for (const workloads::Workload& workload : workloads::catalogue()) {
    if (workload.type().size() < 2 * host::min_part_bytes) continue;
    add_both_ways(races, "threads/" + std::string(workload.name),
                  [&](benchmark::State& state, Way way) {
                    race_threads(races, state, workload.type(), way);
                  });
  }
  // Beyond the cache there is time for every third shape, one way.
  for (std::size_t i = 2; i < shapes().size(); i += 3) {
    const Shape& shape = shapes()[i];
    races.add("threads/large/" + std::string(shape.name) + "/pack", [&](benchmark::State& state) {
      race_threads(races, state, shape.large().type, Way::pack);
    });
  }
}

}  // namespace dtpack::bench
