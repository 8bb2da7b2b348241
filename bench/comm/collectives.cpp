// Each collective on dense float32: by default, without the agreement, without shared memory, and
// by MPI itself.
#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "bench/comm/races.hpp"

namespace dtpack::bench {
namespace {

/// One rank's data: its own part, and a part for each of the two ranks.
struct Buffers {
  explicit Buffers(std::int64_t bytes)
      : count(static_cast<int>(bytes / 4)), values(std::size_t{5} * count) {}

  int count;
  std::vector<float> values;
  float* own = values.data();
  float* both = own + count;
  float* other_both = both + std::ptrdiff_t{2} * count;
  View own_view{own, float32, count, {.memory = Memory::host}};
  View both_view{both, float32, std::int64_t{2} * count, {.memory = Memory::host}};
  View other_both_view{other_both, float32, std::int64_t{2} * count, {.memory = Memory::host}};
};

struct DenseCollective {
  const char* name;
  bool is_rooted;
  void (*by_dtpack)(const Comm&, const Buffers&);
  void (*by_mpi)(int rank, const Buffers&);
};

const std::array<DenseCollective, 7> dense_collectives{{
    {"all_reduce", false,
     [](const Comm& c, const Buffers& b) { c.all_reduce(b.own_view, Op::sum); },
     [](int, const Buffers& b) {
       MPI_Allreduce(MPI_IN_PLACE, b.own, b.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
     }},
    {"broadcast", true, [](const Comm& c, const Buffers& b) { c.broadcast(b.own_view, 0); },
     [](int, const Buffers& b) { MPI_Bcast(b.own, b.count, MPI_FLOAT, 0, MPI_COMM_WORLD); }},
    {"reduce", true, [](const Comm& c, const Buffers& b) { c.reduce(b.own_view, 0, Op::sum); },
     [](int rank, const Buffers& b) {
       MPI_Reduce(rank == 0 ? MPI_IN_PLACE : b.own, rank == 0 ? b.own : nullptr, b.count, MPI_FLOAT,
                  MPI_SUM, 0, MPI_COMM_WORLD);
     }},
    {"all_gather", false,
     [](const Comm& c, const Buffers& b) { c.all_gather(b.own_view, b.both_view); },
     [](int, const Buffers& b) {
       MPI_Allgather(b.own, b.count, MPI_FLOAT, b.both, b.count, MPI_FLOAT, MPI_COMM_WORLD);
     }},
    {"reduce_scatter", false,
     [](const Comm& c, const Buffers& b) { c.reduce_scatter(b.both_view, b.own_view, Op::sum); },
     [](int, const Buffers& b) {
       MPI_Reduce_scatter_block(b.both, b.own, b.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
     }},
    {"gather", true, [](const Comm& c, const Buffers& b) { c.gather(b.own_view, b.both_view, 0); },
     [](int, const Buffers& b) {
       MPI_Gather(b.own, b.count, MPI_FLOAT, b.both, b.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
     }},
    {"all_to_all", false,
     [](const Comm& c, const Buffers& b) { c.all_to_all(b.both_view, b.other_both_view); },
     [](int, const Buffers& b) {
       MPI_Alltoall(b.both, b.count, MPI_FLOAT, b.other_both, b.count, MPI_FLOAT, MPI_COMM_WORLD);
     }},
}};

/// Of the part that goes from one rank to the other.
struct PartSize {
  const char* name;
  std::int64_t bytes;
};

constexpr std::array<PartSize, 5> part_sizes{
    {{"8B", 8}, {"4KiB", 4 << 10}, {"64KiB", 64 << 10}, {"1MiB", 1 << 20}, {"16MiB", 16 << 20}}};

void race_collective(Races& races, benchmark::State& state, const Comms& comms,
                     const DenseCollective& call, std::int64_t bytes) {
  const Comm trusting(MPI_COMM_WORLD, {.agree = false});
  const int rank = comms.world.rank();
  Buffers buffers(bytes);
  std::vector contenders{
      on_both_ranks("dtpack", [&] { call.by_dtpack(comms.world, buffers); }),
      on_both_ranks("no_agreement", [&] { call.by_dtpack(trusting, buffers); }),
      on_both_ranks("no_shared_memory", [&] { call.by_dtpack(comms.no_shared_memory, buffers); }),
      on_both_ranks("MPI", [&] { call.by_mpi(rank, buffers); })};
  fill_with_terms(buffers.values);
  call.by_mpi(rank, buffers);
  const std::vector<float> expected = buffers.values;
  for (const Contender& contender : contenders) {
    fill_with_terms(buffers.values);
    contender.time(1);
    require_right_bytes(buffers.values == expected, contender.name);
  }
  // Repeated sums in place would otherwise grow without end.
  std::ranges::fill(buffers.values, 0);
  double token = 0;
  if (call.is_rooted) {
    contenders.push_back(workloads::mpi_ping_pong("round_trip", &token, MPI_DOUBLE));
  }
  races.run(state, bytes, contenders);
}

/// A tensor that is dense in another order than its logical one, beside a contiguous one.
void race_channels_last(Races& races, benchmark::State& state, const Comm& world,
                        const DenseCollective& call, std::int64_t images) {
  constexpr std::int64_t channels = 64;
  constexpr std::int64_t side = 16;
  constexpr std::int64_t image = channels * side * side;
  Buffers buffers(images * image * 4);
  fill_with_terms(buffers.values);
  call.by_mpi(world.rank(), buffers);
  const std::vector<float> expected = buffers.values;

  const auto with_strides = [&](const char* name, const std::array<std::int64_t, 4>& strides) {
    const View view = tensor(buffers.own, float32, {images, channels, side, side}, strides,
                             {.memory = Memory::host});
    const Contender own = on_both_ranks(name, [&] { call.by_dtpack(world, buffers); });
    const Contender contender{name, [&buffers, view, own](std::int64_t calls) {
                                buffers.own_view = view;
                                return own.time(calls);
                              }};
    fill_with_terms(buffers.values);
    contender.time(1);
    require_right_bytes(buffers.values == expected, name);
    return contender;
  };
  const std::vector contenders{with_strides("dtpack", {image, 1, side * channels, channels}),
                               with_strides("contiguous", {image, side * side, side, 1})};
  std::ranges::fill(buffers.values, 0);
  races.run(state, images * image * 4, contenders);
}

}  // namespace

void add_collective_races(Races& races, const Comms& comms) {
  for (const DenseCollective& call : dense_collectives) {
    for (const PartSize& size : part_sizes) {
      races.add(
          std::string("collective/") + call.name + "/" + size.name,
          [&](benchmark::State& state) { race_collective(races, state, comms, call, size.bytes); });
    }
  }
  // Those are all_reduce and broadcast. An image takes 64 KiB.
  for (const DenseCollective& call : std::span(dense_collectives).first(2)) {
    for (const PartSize& size : std::span(part_sizes).last(3)) {
      races.add(std::string("channels_last/") + call.name + "/" + size.name,
                [&](benchmark::State& state) {
                  race_channels_last(races, state, comms.world, call, size.bytes >> 16);
                });
    }
  }
}

}  // namespace dtpack::bench
