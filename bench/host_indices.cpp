// The gather workloads through run-time indices: dtpack, which checks them at each call, beside the
// plain loop, which does not.
#include <vector>

#include "cli/workloads.hpp"
#include "dtpack/dtpack.hpp"
#include "host_transfer.hpp"
#include "plain_loops.hpp"

namespace dtpack::bench {
namespace {

void race_indices(Races& races, benchmark::State& state, const cli::IndexedWorkload& workload,
                  bool packs) {
  const std::vector<std::int32_t> indices = workload.choose(1);
  const Type row = contiguous(workload.row_bytes, byte);
  cli::Sample data(contiguous(workload.rows, row), Memory::host);
  cli::Sample packed(contiguous(std::ssize(indices), row), Memory::host);
  const View view = indexed(View(data.base(), row, workload.rows), indices);
  const View buffer = bytes(packed.base(), view.size());
  const PlainLoop& plain = plain_loop(workload.name);

  const Contender ours =
      on_cpu("dtpack", [&] { packs ? pack(view, buffer) : unpack(buffer, view); });
  const Contender loop =
      on_cpu("loop", [&] { (packs ? plain.pack : plain.unpack)(data.base(), packed.base()); });
  cli::Sample& destination = packs ? packed : data;
  (packs ? data : packed).fill_with_pattern();
  const Outcome outcome(destination, [&] { destination.blank(); }, loop);
  races.run(state, view.size(), {outcome.verified(ours), loop});
}

}  // namespace

void add_index_races(Races& races) {
  for (const cli::IndexedWorkload& workload : cli::indexed_workloads) {
    add_both_ways(races, "indices/" + std::string(workload.name),
                  [&](benchmark::State& state, Way way) {
                    race_indices(races, state, workload, way == Way::pack);
                  });
  }
}

}  // namespace dtpack::bench
