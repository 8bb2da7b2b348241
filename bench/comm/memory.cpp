// By how much a rank's resident memory grows while it moves 1 GiB, which is scratch plus MPI's own.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "bench/comm/races.hpp"
#include "bench/harness/resident_memory.hpp"
#include "dtpack/dispatch.hpp"
#include "dtpack/dtpack.hpp"
#include "dtpack/exchange.hpp"
#include "dtpack/file.hpp"
#include "dtpack/patterns.hpp"

namespace dtpack::bench {
namespace {

/// A square of float32 that holds 1 GiB.
constexpr std::int64_t side = 1 << 14;

template <class Job>
void report_growth(benchmark::State& state, const Job& job) {
  release_cached_memory();
  double growth = peak_growth_mib([&] {
    while (state.KeepRunning()) job();
  });
  MPI_Allreduce(MPI_IN_PLACE, &growth, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  state.counters["growth_MiB"] = growth;
}

void exchange(benchmark::State& state, const Comm& world) {
  const std::vector<float> source(side * side, static_cast<float>(world.rank()));
  std::vector<float> destination(side * side, -1);
  const int peer = 1 - world.rank();
  const Region columns{peer, tensor(source.data(), float32, {side, side}, {1, side}).type()};
  report_growth(state, [&] {
    Exchange transposes(world, {columns}, {columns}, {.memory = Memory::host});
    transposes.start({source.data()}, {destination.data()});
    transposes.wait();
  });
  require_right_bytes(std::ranges::count(destination, peer) == side * side, "Exchange");
}

/// From rows of float32 to columns of bfloat16, which are stored transposed.
void reshard(benchmark::State& state, const Comm& world) {
  const std::vector<float> source(side * side, static_cast<float>(1 + world.rank()));
  std::vector<std::uint16_t> destination(side * side);
  const Box rows{tensor(source.data(), float32, {side, side}, {side, 1}), {world.rank() * side, 0}};
  const Box columns{tensor(destination.data(), bfloat16, {2 * side, side / 2}, {1, 2 * side}),
                    {0, world.rank() * side / 2}};
  report_growth(state, [&] { redistribute(world, {rows}, {columns}, {.convert = true}).run(); });
  constexpr std::uint16_t one = 0x3f80;
  constexpr std::uint16_t two = 0x4000;
  bool is_right = true;
  for (std::int64_t i = 0; i < side * side; ++i)
    is_right &= destination[i] == (i % (2 * side) < side ? one : two);
  require_right_bytes(is_right, "redistribute");
}

/// Each of 65,536 tokens goes to two of eight experts, and comes back with a weight from each.
void dispatch(benchmark::State& state, const Comm& world) {
  constexpr std::int64_t tokens = 1 << 16;
  constexpr std::int64_t hidden = side * side / (2 * tokens);
  std::vector<std::int32_t> bins;
  std::vector<float> weights;
  std::vector<float> input;
  input.reserve(tokens * hidden);
  for (int token = 0; token < tokens; ++token) {
    bins.insert(bins.end(), {token % 8, (3 * token + 1) % 8});
    weights.insert(weights.end(), {0.5F, 1.5F});
    input.insert(input.end(), hidden, static_cast<float>(2 * token + world.rank()));
  }
  std::vector<float> arrived(2 * input.size(), -1);
  std::vector<float> output(input.size(), 1);
  const auto rows = [](std::vector<float>& values) {
    return tensor(values.data(), float32, {std::ssize(values) / hidden, hidden}, {hidden, 1});
  };
  const View factors = tensor(weights.data(), float32, {tokens, 2}, {2, 1});
  report_growth(state, [&] {
    const Dispatch experts(world, tensor(bins.data(), int32, {tokens, 2}, {2, 1}),
                           {.bins_per_rank = 4});
    experts.forward(rows(input), rows(arrived));
    experts.backward(rows(arrived), rows(output), {.weights = &factors});
  });
  const auto is_sum = [](float sent, float sum) { return sum == 1 + 2 * sent; };
  require_right_bytes(std::ranges::equal(input, output, is_sum), "Dispatch");
}

/// 2^24 rows of one float32 go to four bins and back. Making the Dispatch, which keeps an index for
/// each row, is left out.
void dispatch_thin_rows(benchmark::State& state, const Comm& world, bool has_weights) {
  constexpr std::int64_t rows = 1 << 24;
  std::vector<std::int8_t> bins(rows);
  for (std::int64_t row = 0; row < rows; ++row) bins[row] = static_cast<std::int8_t>(row % 4);
  const Dispatch cells(world, bins, {.bins_per_rank = 2});
  std::vector<float> values(bins.begin(), bins.end());
  std::vector<float> arrived(rows, -1);
  const std::vector<float> weights(rows, 2);
  const View factors(weights);
  report_growth(state, [&] {
    cells.forward(values, arrived);
    cells.backward(arrived, values, {.weights = has_weights ? &factors : nullptr});
  });
  const auto is_sum = [&](float bin, float sum) {
    return sum == (has_weights ? 3.0F : 2.0F) * bin;
  };
  require_right_bytes(std::ranges::equal(bins, values, is_sum), "Dispatch");
}

/// Each rank reads half of every row of a file. Rows in reverse order must go through scratch.
void read_rows(benchmark::State& state, const Comm& world, bool is_reversed) {
  int process = getpid();
  MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const auto path =
      std::filesystem::temp_directory_path() / ("dtpack-bench-" + std::to_string(process));
  if (world.rank() == 0) {
    std::ofstream(path).close();
    std::filesystem::resize_file(path, 2 * side * side * 4);
  }
  constexpr std::int64_t pitch = side + 16;
  std::vector<float> destination(side * pitch, -1);
  const View rows = tensor(&destination[is_reversed ? (side - 1) * pitch : 0], float32,
                           {side, side}, {is_reversed ? -pitch : pitch, 1});
  const Type layout = subarray({side, 2 * side}, {side, side}, {0, world.rank() * side}, float32);
  report_growth(state, [&] { read_all(world, path, layout, rows); });
  if (world.rank() == 0) std::filesystem::remove(path);
  require_right_bytes(std::ranges::count(destination, 0) == side * side, "read_all");
}

}  // namespace

void add_memory_benchmarks(const Comm& world) {
  // NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what it registers.
  for (auto* one :
       {benchmark::RegisterBenchmark("memory/transposing", exchange, world),
        benchmark::RegisterBenchmark("memory/redistribute", reshard, world),
        benchmark::RegisterBenchmark("memory/dispatch", dispatch, world),
        benchmark::RegisterBenchmark("memory/dispatch_thin", dispatch_thin_rows, world, false),
        benchmark::RegisterBenchmark("memory/dispatch_thin_weighted", dispatch_thin_rows, world,
                                     true),
        benchmark::RegisterBenchmark("memory/read_in_place", read_rows, world, false),
        benchmark::RegisterBenchmark("memory/read_in_chunks", read_rows, world, true)}) {
    one->Iterations(1)->Unit(benchmark::kMillisecond);
  }
  // NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
}

}  // namespace dtpack::bench
