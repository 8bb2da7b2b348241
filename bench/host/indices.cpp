// The gather workloads through run-time indices: dtpack, which checks them at each call, beside the
// plain loop, which does not.
#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "bench/host/plain_loops.hpp"
#include "bench/host/transfer.hpp"
#include "dtpack/dtpack.hpp"
#include "workloads/catalogue.hpp"

namespace dtpack::bench {
namespace {

void race_indices(Races& races, benchmark::State& state, const workloads::IndexedWorkload& workload,
                  bool packs) {
  const std::vector<std::int32_t> indices = workload.choose(1);
  const Type row = contiguous(workload.row_bytes, byte);
  workloads::Sample data(contiguous(workload.rows, row), Memory::host);
  workloads::Sample packed(contiguous(std::ssize(indices), row), Memory::host);
  const View view = indexed(View(data.base(), row, workload.rows), indices);
  const View buffer = bytes(packed.base(), view.size());
  const PlainLoop& plain = plain_loop(workload.name);

  const Contender ours =
      on_cpu("dtpack", [&] { packs ? pack(view, buffer) : unpack(buffer, view); });
  const Contender loop =
      on_cpu("loop", [&] { (packs ? plain.pack : plain.unpack)(data.base(), packed.base()); });
  workloads::Sample& destination = packs ? packed : data;
  (packs ? data : packed).fill_with_pattern();
  const Outcome outcome(destination, [&] { destination.blank(); }, loop);
  races.run(state, view.size(), {outcome.verified(ours), loop});
}

/// A sum into indices that repeat, all of which count.
void race_repeats(Races& races, benchmark::State& state, std::int64_t row) {
  constexpr std::int64_t rows = 1000;
  const std::int64_t slots = (1 << 18) / row;
  std::vector<std::int32_t> indices(slots);
  std::minstd_rand random;
  for (std::int32_t& index : indices) index = static_cast<std::int32_t>(random() % rows);
  const workloads::Sample data(contiguous(rows * row, float32), Memory::host);
  const std::vector<float> addends(slots * row, 1);
  auto* const sums = reinterpret_cast<float*>(data.base());
  const View source(addends);
  const View target = indexed(tensor(sums, float32, {rows, row}, {row, 1}), indices);

  const Contender loop = on_cpu("loop", [&] {
    for (std::int64_t slot = 0; slot < slots; ++slot) {
      for (std::int64_t i = 0; i < row; ++i)
        sums[indices[slot] * row + i] += addends[slot * row + i];
    }
  });
  const Outcome outcome(data, [&] { std::fill_n(sums, rows * row, 0); }, loop);
  races.run(
      state, source.size(),
      {outcome.verified(on_cpu("dtpack", [&] { accumulate(source, target, Op::sum); })), loop});
}

/// A copy between shuffled rows of one array that promises `disjoint` and `unique`, beside the same
/// call in checked mode, which tests both.
void race_checked(Races& races, benchmark::State& state, std::int64_t row) {
  constexpr std::int64_t rows = 10000;
  std::vector<std::int32_t> shuffled(2 * rows);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::ranges::shuffle(shuffled, std::minstd_rand());
  const std::span from = std::span(shuffled).first(rows);
  const std::span to = std::span(shuffled).last(rows);
  workloads::Sample data(contiguous(2 * rows * row, byte), Memory::host);
  const View all = tensor(data.base(), byte, {2 * rows, row}, {row, 1});
  const View source = indexed(all, from);
  const View destination = indexed(all, to, 0, {.unique = true});

  const auto copying = [&](const char* name, bool checked) {
    return on_cpu(
        name, [&, checked] { copy(source, destination, {.checked = checked, .disjoint = true}); });
  };
  const Contender checked = copying("checked", true);
  const Outcome outcome(data, [&] { data.fill_with_pattern(); }, checked);
  races.run(state, source.size(), {outcome.verified(copying("dtpack", false)), checked});
}

}  // namespace

void add_index_races(Races& races) {
  for (const std::int64_t row : {1, 16, 1024}) {
    races.add("repeats/rows_of_" + std::to_string(row),
              [&races, row](benchmark::State& state) { race_repeats(races, state, row); });
  }
  for (const std::int64_t row : {4, 64, 4096}) {
    races.add("checked/rows_of_" + std::to_string(row) + "B",
              [&races, row](benchmark::State& state) { race_checked(races, state, row); });
  }
  for (const workloads::IndexedWorkload& workload : workloads::indexed_workloads) {
    add_both_ways(races, "indices/" + std::string(workload.name),
                  [&](benchmark::State& state, Way way) {
                    race_indices(races, state, workload, way == Way::pack);
                  });
  }
}

}  // namespace dtpack::bench
