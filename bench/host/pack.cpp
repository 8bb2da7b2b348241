// Packing and unpacking beside MPI: the workloads, other shapes of their kinds, and small types.
#include "bench/host/shapes.hpp"
#include "bench/host/transfer.hpp"
#include "workloads/catalogue.hpp"

namespace dtpack::bench {
namespace {

void add_workloads(Races& races) {
  for (const workloads::Workload& workload : workloads::catalogue()) {
    add_both_ways(races, "workload/" + std::string(workload.name),
                  [&](benchmark::State& state, Way way) {
                    Transfer transfer(workload.type(), way);
                    races.run(state, transfer.size(),
                              {transfer.by_dtpack(), transfer.by_loop(plain_loop(workload.name)),
                               transfer.by_mpi(), transfer.by_memcpy()});
                  });
  }
}

void add_shapes(Races& races, const char* group, LayoutWithLoop (Shape::*sized)() const) {
  for (const Shape& shape : shapes()) {
    add_both_ways(races, group + std::string(shape.name),
                  [&races, &shape, sized](benchmark::State& state, Way way) {
                    const LayoutWithLoop layout = (shape.*sized)();
                    Transfer transfer(layout.type, way);
                    races.run(state, transfer.size(),
                              {transfer.by_dtpack(), transfer.by_loop(layout), transfer.by_mpi(),
                               transfer.by_memcpy()});
                  });
  }
}

/// These measure the cost of a call.
void add_small_types(Races& races) {
  const std::vector<std::pair<std::string, Type>> types{
      {"dense_64B", contiguous(8, float64)},
      {"column_16", vector(16, 1, 16, float64)},
      {"column_5", vector(5, 1, 7, float32)},
      {"rows_4x24B", vector(4, 3, 10, float64)},
      {"box_3x3x3", subarray({8, 8, 8}, {3, 3, 3}, {1, 2, 3}, float32)},
      {"struct_29B", structure({3, 1, 1}, {0, 48, 56}, {float64, int32, uint8})},
      {"gather_8", indexed_block(1, {9, 2, 30, 17, 5, 41, 23, 12}, float64)},
      {"ragged_4", indexed({3, 1, 6, 2}, {0, 5, 9, 20}, float32)}};
  for (const auto& [name, type] : types) {
    add_both_ways(races, "small/" + name,
                  [&races, layout = type](benchmark::State& state, Way way) {
                    Transfer transfer(layout, way);
                    races.run(state, transfer.size(),
                              {transfer.by_dtpack(), transfer.by_mpi(), transfer.by_new_views()});
                  });
  }
}

}  // namespace

void add_pack_races(Races& races) {
  add_workloads(races);
  add_shapes(races, "cached/", &Shape::cached);
  add_shapes(races, "large/", &Shape::large);
  add_small_types(races);
}

}  // namespace dtpack::bench
