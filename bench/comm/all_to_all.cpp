// An all-to-all of strided shards, beside MPI_Alltoallw with derived datatypes. It cuts a float32
// tensor along another dimension, and may reorder it too. A call goes there and back, so that its
// data was always just written.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "bench/comm/races.hpp"
#include "bench/harness/native_datatype.hpp"
#include "dtpack/dtpack.hpp"

namespace dtpack::bench {
namespace {

using Shape = std::array<std::int64_t, 3>;

/// A global tensor that is first cut along `concat`, and then along `split`. Its name has the size
/// of one rank's half.
struct Case {
  const char* name;
  Shape shape;
  int split;
  int concat;
  Shape order;  ///< Of the destination's dimensions in memory, the slowest first.
};

constexpr Shape row_major{0, 1, 2};

constexpr std::array<Case, 6> cases{{
    {"plain_64KiB", {1, 128, 256}, 2, 1, row_major},
    {"plain_1MiB", {64, 64, 128}, 1, 0, row_major},
    {"plain_8MiB", {1, 2048, 2048}, 2, 1, row_major},
    {"reordering_64KiB", {1, 128, 256}, 2, 1, {0, 2, 1}},
    {"reordering_1MiB", {64, 64, 128}, 2, 1, {0, 2, 1}},
    {"reordering_8MiB", {1, 2048, 2048}, 2, 1, {0, 2, 1}},
}};

Shape halved(Shape shape, int dimension) {
  shape[dimension] /= 2;
  return shape;
}

Shape strides_of(const Shape& shape, const Shape& order) {
  Shape strides{};
  strides[order[2]] = 1;
  strides[order[1]] = shape[order[2]];
  strides[order[0]] = shape[order[2]] * shape[order[1]];
  return strides;
}

/// One rank's half of the tensor. Along `dimension` it has a shard for each rank.
struct Half {
  Half(const Shape& its_shape, const Shape& order, int its_dimension)
      : shape(its_shape), strides(strides_of(shape, order)), dimension(its_dimension) {}

  /// Copies both shards to `packed` or from it, as a user's loops would.
  template <bool Packs>
  void copy_by_hand(float* packed) {
    const auto copy = [&](float* own, std::int64_t count) {
      std::memcpy(Packs ? packed : own, Packs ? own : packed, count * sizeof(float));
      packed += count;
    };
    for (float* const first : {memory.data(), memory.data() + second_shard}) {
      for (std::int64_t i = 0; i < shard[0]; ++i) {
        for (std::int64_t j = 0; j < shard[1]; ++j) {
          float* const row = first + i * strides[0] + j * strides[1];
          if (strides[2] == 1) {
            copy(row, shard[2]);
          } else {
            for (std::int64_t k = 0; k < shard[2]; ++k) copy(row + k * strides[2], 1);
          }
        }
      }
    }
  }

  Shape shape;
  Shape strides;
  int dimension;
  Shape shard = halved(shape, dimension);
  std::int64_t second_shard = shard[dimension] * strides[dimension];
  std::vector<float> memory = std::vector<float>(shape[0] * shape[1] * shape[2]);
  View view = tensor(memory.data(), float32, shape, strides, {.memory = Memory::host});
  NativeDatatype native{tensor(memory.data(), float32, shard, strides).type()};
  std::array<MPI_Datatype, 2> datatypes{native.handle(), native.handle()};
  std::array<int, 2> displacements{0, static_cast<int>(second_shard * sizeof(float))};
};

void by_datatypes(const Half& from, Half& to) {
  const std::array counts{1, 1};
  MPI_Alltoallw(from.memory.data(), counts.data(), from.displacements.data(), from.datatypes.data(),
                to.memory.data(), counts.data(), to.displacements.data(), to.datatypes.data(),
                MPI_COMM_WORLD);
}

auto by_dtpack(const Comm& comm) {
  return [&](const Half& from, const Half& to) {
    comm.all_to_all(from.view, to.view, {from.dimension}, {to.dimension});
  };
}

void race_all_to_all(Races& races, benchmark::State& state, const Comms& comms,
                     const Case& tensor) {
  Half first(halved(tensor.shape, tensor.concat), row_major, tensor.split);
  Half second(halved(tensor.shape, tensor.split), tensor.order, tensor.concat);
  fill_with_terms(first.memory);
  by_datatypes(first, second);
  const std::vector<float> expected_first = first.memory;
  const std::vector<float> expected_second = second.memory;

  std::vector<Contender> contenders;
  const auto enter = [&](const char* name, const auto& all_to_all) {
    const auto verify = [&](Half& from, Half& to, const std::vector<float>& expected) {
      std::ranges::fill(to.memory, -1);
      all_to_all(from, to);
      require_right_bytes(to.memory == expected, name);
    };
    verify(first, second, expected_second);
    verify(second, first, expected_first);
    contenders.push_back(on_both_ranks(name, [&first, &second, all_to_all] {
      all_to_all(first, second);
      all_to_all(second, first);
    }));
  };
  std::vector<float> sent(first.memory.size());
  std::vector<float> received(sent.size());
  enter("dtpack", by_dtpack(comms.world));
  enter("MPI", &by_datatypes);
  enter("by_hand", [&](Half& from, Half& to) {
    const auto count = static_cast<int>(sent.size() / 2);
    from.copy_by_hand<true>(sent.data());
    MPI_Alltoall(sent.data(), count, MPI_FLOAT, received.data(), count, MPI_FLOAT, MPI_COMM_WORLD);
    to.copy_by_hand<false>(received.data());
  });
  enter("no_shared_memory", by_dtpack(comms.no_shared_memory));
  races.run(state, 2 * first.view.size(), contenders);
}

}  // namespace

void add_all_to_all_races(Races& races, const Comms& comms) {
  for (const Case& tensor : cases) {
    races.add("all_to_all/" + std::string(tensor.name),
              [&](benchmark::State& state) { race_all_to_all(races, state, comms, tensor); });
  }
}

}  // namespace dtpack::bench
