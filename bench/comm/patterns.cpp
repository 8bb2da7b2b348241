// A periodic halo of five fields, with its corners, beside what users of MPI write. And the time
// that the patterns take to plan. The pencil transposes are in all_to_all.cpp.
#include "dtpack/patterns.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "bench/comm/halo_by_mpi.hpp"
#include "bench/comm/races.hpp"
#include "comm/patterns/halo.hpp"

namespace dtpack::bench {
namespace {

struct HaloCase {
  const char* name;
  std::array<Basic, 5> types;
  std::int64_t width;
  Triple grid;
};

constexpr std::array<Basic, 5> five(Basic type) { return {type, type, type, type, type}; }
constexpr std::array mixed{Basic::float64, Basic::float64, Basic::float32, Basic::float32,
                           Basic::uint8};

constexpr std::array<HaloCase, 5> halo_cases{{
    {"float32_width1_2x1x1", five(Basic::float32), 1, {2, 1, 1}},
    {"float64_width1_1x1x2", five(Basic::float64), 1, {1, 1, 2}},
    {"float64_width2_2x1x1", five(Basic::float64), 2, {2, 1, 1}},
    {"float32_width3_1x1x2", five(Basic::float32), 3, {1, 1, 2}},
    {"mixed_width2_2x1x1", mixed, 2, {2, 1, 1}},
}};

/// One rank's fields. Only the cells within a halo's width of the interior's surface ever hold
/// anything but zero, so that large fields are quick to write and to check.
class Subdomain {
 public:
  Subdomain(const HaloCase& shape, std::int64_t side) : halo_{side, shape.width, shape.grid} {
    const std::int64_t n = halo_.padded();
    for (const Type type : shape.types) {
      std::byte* const data = memory_.emplace_back(n * n * n * type.size()).data();
      halo_.fields.push_back({data, type});
      views_.push_back(tensor(data, type, {n, n, n}, {n * n, n, 1}, {.memory = Memory::host}));
    }
    for (int d = 0; d < 3; ++d) {
      const std::int64_t period = side * shape.grid[d];
      const std::int64_t origin = side * (workloads::world_rank() % shape.grid[d]) - shape.width;
      for (std::int64_t i = 0; i < n; ++i) global_[d].push_back((origin + i + period) % period);
    }
  }

  [[nodiscard]] const HaloFields& fields() const { return halo_; }
  [[nodiscard]] Views views() const { return views_; }
  [[nodiscard]] HaloOptions options(const Triple& grid) const {
    return {.grid = {grid.begin(), grid.end()}, .width = {halo_.width}, .periodic = {true}};
  }
  [[nodiscard]] std::int64_t ghost_bytes() const {
    std::int64_t bytes = 0;
    for (const View& view : views_) bytes += view.size();
    for (const Field& field : halo_.fields)
      bytes -= halo_.side * halo_.side * halo_.side * field.type.size();
    return bytes;
  }

  /// Writes the cells that are sent, as a solver's step would.
  void write() const {
    for_each_outer_cell(halo_.width, [](std::byte* cell, std::uint64_t value, auto bytes) {
      std::memcpy(cell, &value, bytes);
    });
  }

  /// Throws unless `job` fills every ghost cell, and changes nothing else.
  template <class Job>
  void verify(const char* name, const Job& job) const {
    write();
    job();
    bool is_right = true;
    for_each_outer_cell(0, [&](std::byte* cell, std::uint64_t value, auto bytes) {
      is_right &= std::memcmp(cell, &value, bytes) == 0;
      std::memset(cell, 0, bytes);
    });
    for (const std::vector<std::byte>& all : memory_)
      is_right &= std::memcmp(all.data(), all.data() + 1, all.size() - 1) == 0;
    require_right_bytes(is_right, name);
  }

  /// Each run of `job` follows a `write`, which is not timed.
  template <class Job>
  [[nodiscard]] Contender contender(const char* name, const Job& job, int runs = 1) const {
    verify(name, job);
    return {name, [=, this](std::int64_t calls) {
              double seconds = 0;
              for (std::int64_t call = 0; call < calls * runs; ++call) {
                write();
                MPI_Barrier(MPI_COMM_WORLD);
                seconds += workloads::slower_ranks_seconds(job);
              }
              return seconds;
            }};
  }

 private:
  /// Visits the cells that lie from `first` to twice the width below the fields' surface. Each
  /// comes with the value of its place in the global grid, whose lowest byte is never zero.
  template <class Visit>
  void for_each_outer_cell(std::int64_t first, const Visit& visit) const {
    const std::int64_t n = halo_.padded();
    const std::int64_t depth = 2 * halo_.width;
    const auto is_deep = [&](std::int64_t i) { return i >= depth && i < n - depth; };
    for (std::size_t f = 0; f < halo_.fields.size(); ++f) {
      with_constant_size<8>(halo_.fields[f].type.size(), [&](auto bytes) {
        for (std::int64_t i = first; i < n - first; ++i) {
          for (std::int64_t j = first; j < n - first; ++j) {
            const std::uint64_t row = ((f * 1000 + global_[0][i]) * 1000 + global_[1][j]) * 1000;
            for (std::int64_t k = first; k < n - first; ++k) {
              if (k == depth && is_deep(i) && is_deep(j)) k = n - depth;
              const std::uint64_t hash = (row + global_[2][k]) * 0x9e3779b97f4a7c15;
              visit(halo_.fields[f].data + ((i * n + j) * n + k) * bytes, (hash ^ hash >> 32) | 1,
                    bytes);
            }
          }
        }
      });
    }
  }

  HaloFields halo_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<View> views_;
  std::array<std::vector<std::int64_t>, 3> global_;  ///< The index of each of this rank's cells.
};

auto by_halo(const Comm& comm, const Subdomain& own) {
  return
      [plan = std::make_shared<Exchange>(halo(comm, own.views(), own.options(own.fields().grid)))] {
        plan->run();
      };
}

void race_halo(Races& races, benchmark::State& state, const Comms& comms, const HaloCase& shape,
               std::int64_t side) {
  const Subdomain own(shape, side);
  const auto by_mpi = [&](const char* name, Packing packing, Scheme scheme) {
    return own.contender(name, halo_by_mpi(own.fields(), packing, scheme));
  };
  races.run(state, own.ghost_bytes(),
            {own.contender("dtpack", by_halo(comms.world, own)),
             by_mpi("MPI", Packing::datatypes, Scheme::at_once),
             by_mpi("MPI_sweeps", Packing::datatypes, Scheme::sweeps),
             by_mpi("by_hand", Packing::by_hand, Scheme::at_once),
             by_mpi("by_hand_sweeps", Packing::by_hand, Scheme::sweeps),
             own.contender("no_shared_memory", by_halo(comms.no_shared_memory, own))});
}

/// One rank of 4,096, all of which say what it says.
class ManyRanks : public detail::UnevenBootstrap {
 public:
  static constexpr Triple grid{16, 16, 16};

  [[nodiscard]] int rank() const override { return (7 * 16 + 8) * 16 + 9; }
  [[nodiscard]] int size() const override { return 16 * 16 * 16; }
  void all_gather_uneven(std::span<const std::byte> own, std::span<std::byte> all,
                         std::span<const std::int64_t> /*starts*/) override {
    for (int other = 0; other < size(); ++other)
      std::ranges::copy(own, all.subspan(other * own.size()).begin());
  }
};

void race_planning_a_halo(Races& races, benchmark::State& state, const Comm& world) {
  const Subdomain own(halo_cases[0], 32);
  const auto plan = [&] {
    ManyRanks ranks;
    return detail::plan_halo(ranks, own.views(), own.options(ManyRanks::grid));
  };
  const detail::Pattern pattern = plan();
  for (const auto* regions : {&pattern.sends, &pattern.receives}) {
    std::set<int> peers;
    std::int64_t bytes = 0;
    for (const auto& [peer, region] : *regions) {
      peers.insert(peer);
      bytes += region.bytes();
    }
    require_right_bytes(peers.size() == 26 && bytes == own.ghost_bytes(), "plan_halo");
  }
  races.run(state, own.ghost_bytes(),
            {on_both_ranks("dtpack", plan), own.contender("ten_runs", by_halo(world, own), 10)});
}

/// The 1,000 bfloat16 weights of a transformer of 125 layers. A rank holds half of each one's rows,
/// and wants half of its columns.
class Model {
 public:
  explicit Model(std::int64_t hidden) {
    for (int layer = 0; layer < 125; ++layer) {
      const std::string prefix = "model.layers." + std::to_string(layer) + ".";
      for (const char* name : {"query", "output"}) add(prefix + name, hidden, hidden);
      for (const char* name : {"key", "value"}) add(prefix + name, hidden / 4, hidden);
      for (const char* name : {"gate", "up"}) add(prefix + name, 4 * hidden, hidden);
      add(prefix + "down", hidden, 4 * hidden);
      add(prefix + "norms", 2, hidden);
    }
  }

  [[nodiscard]] Exchange plan(const Comm& comm) const { return redistribute(comm, held_, wanted_); }
  [[nodiscard]] bool has_arrived() const { return arrived_ == expected_; }
  [[nodiscard]] std::int64_t wanted_bytes() const {
    std::int64_t bytes = 0;
    for (const Box& box : wanted_) bytes += box.view.size();
    return bytes;
  }

 private:
  using Values = std::vector<std::uint16_t>;

  void add(const std::string& name, std::int64_t rows, std::int64_t columns) {
    const auto values = [&](std::int64_t top, std::int64_t left, std::int64_t m, std::int64_t n) {
      Values result(m * n);
      for (std::int64_t i = 0; i < m; ++i) {
        for (std::int64_t j = 0; j < n; ++j) {
          const std::int64_t place = 31 * std::ssize(wanted_) + 4099 * (top + i) + left + j;
          result[i * n + j] = static_cast<std::uint16_t>(1 + place % 32749);
        }
      }
      return result;
    };
    const auto view = [](Values& memory, std::int64_t m, std::int64_t n) {
      return tensor(memory.data(), bfloat16, {m, n}, {n, 1}, {.memory = Memory::host});
    };
    const std::int64_t top = workloads::world_rank() * rows / 2;
    const std::int64_t left = workloads::world_rank() * columns / 2;
    sent_.push_back(values(top, 0, rows / 2, columns));
    expected_.push_back(values(0, left, rows, columns / 2));
    arrived_.emplace_back(rows * columns / 2);
    held_.push_back({view(sent_.back(), rows / 2, columns), {top, 0}, name});
    wanted_.push_back({view(arrived_.back(), rows, columns / 2), {0, left}, name});
  }

  std::vector<Values> sent_;
  std::vector<Values> arrived_;
  std::vector<Values> expected_;
  std::vector<Box> held_;
  std::vector<Box> wanted_;
};

void race_planning_a_model(Races& races, benchmark::State& state, const Comm& world,
                           std::int64_t hidden) {
  const Model model(hidden);
  Exchange plan = model.plan(world);
  plan.run();
  require_right_bytes(model.has_arrived(), "dtpack");
  races.run(
      state, model.wanted_bytes(),
      {on_both_ranks("dtpack", [&] { return model.plan(world); }), on_both_ranks("ten_runs", [&] {
         for (int run = 0; run < 10; ++run) plan.run();
       })});
}

}  // namespace

void add_pattern_races(Races& races, const Comms& comms) {
  for (const std::int64_t side : {32, 192}) {
    for (const HaloCase& shape : halo_cases) {
      races.add(
          "halo/" + std::string(shape.name) + "_" + std::to_string(side),
          [&, side](benchmark::State& state) { race_halo(races, state, comms, shape, side); });
    }
  }
  for (const std::int64_t hidden : {32, 256}) {
    races.add("planning/1000_arrays_hidden_" + std::to_string(hidden),
              [&, hidden](benchmark::State& state) {
                race_planning_a_model(races, state, comms.world, hidden);
              });
  }
  races.add("planning/halo_of_4096_ranks_32",
            [&](benchmark::State& state) { race_planning_a_halo(races, state, comms.world); });
}

}  // namespace dtpack::bench
