// An all-to-all of strided shards, beside MPI_Alltoallw with derived datatypes. It cuts a tensor
// along another dimension, and may reorder it too, as the pencil transposes of an FFT do. A call
// goes there and back, so that its data was always just written.
#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "bench/comm/races.hpp"
#include "bench/harness/native_datatype.hpp"
#include "dtpack/dtpack.hpp"
#include "dtpack/patterns.hpp"

namespace dtpack::bench {
namespace {

using Shape = std::array<std::int64_t, 3>;

/// A global tensor that is first cut along `concat`, and then along `split`.
struct Case {
  const char* name;
  Shape shape;
  int split;
  int concat;
  Shape order;  ///< Of the destination's dimensions in memory, the slowest first.
};

constexpr Shape row_major{0, 1, 2};

/// These are float32, and a name has the size of one rank's half.
constexpr std::array<Case, 6> cases{{
    {"plain_64KiB", {1, 128, 256}, 2, 1, row_major},
    {"plain_1MiB", {64, 64, 128}, 1, 0, row_major},
    {"plain_8MiB", {1, 2048, 2048}, 2, 1, row_major},
    {"reordering_64KiB", {1, 128, 256}, 2, 1, {0, 2, 1}},
    {"reordering_1MiB", {64, 64, 128}, 2, 1, {0, 2, 1}},
    {"reordering_8MiB", {1, 2048, 2048}, 2, 1, {0, 2, 1}},
}};

/// The dimension that was whole and contiguous is cut, and the one that was cut takes its place.
constexpr std::array<Case, 4> pencils{{
    {"x_to_y_32", {32, 32, 32}, 2, 1, {2, 0, 1}},
    {"x_to_z_32", {32, 32, 32}, 2, 0, {1, 2, 0}},
    {"x_to_y_128", {128, 128, 128}, 2, 1, {2, 0, 1}},
    {"x_to_z_128", {128, 128, 128}, 2, 0, {1, 2, 0}},
}};

enum class Call : std::uint8_t { all_to_all, redistribute };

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
template <class Element>
struct Half {
  Half(const Shape& its_shape, const Shape& order, int its_dimension)
      : shape(its_shape), strides(strides_of(shape, order)), dimension(its_dimension) {}

  /// Copies both shards to `packed` or from it, as a user's loops would.
  template <bool Packs>
  void copy_by_hand(Element* packed) {
    const auto copy = [&](Element* own, std::int64_t count) {
      std::memcpy(Packs ? packed : own, Packs ? own : packed, count * sizeof(Element));
      packed += count;
    };
    for (Element* const first : {memory.data(), memory.data() + second_shard}) {
      for (std::int64_t i = 0; i < shard[0]; ++i) {
        for (std::int64_t j = 0; j < shard[1]; ++j) {
          Element* const row = first + i * strides[0] + j * strides[1];
          if (strides[2] == 1) {
            copy(row, shard[2]);
          } else {
            for (std::int64_t k = 0; k < shard[2]; ++k) copy(row + k * strides[2], 1);
          }
        }
      }
    }
  }

  /// Its place in the tensor, which is cut along `cut`.
  [[nodiscard]] Box box(int cut) const {
    Box result{view, {0, 0, 0}};
    result.origin[cut] = workloads::world_rank() * shape[cut];
    return result;
  }

  Type type = *detail::basic_of<Element>();
  Shape shape;
  Shape strides;
  int dimension;
  Shape shard = halved(shape, dimension);
  std::int64_t second_shard = shard[dimension] * strides[dimension];
  std::vector<Element> memory = std::vector<Element>(shape[0] * shape[1] * shape[2]);
  View view = tensor(memory.data(), type, shape, strides, {.memory = Memory::host});
  NativeDatatype native{tensor(memory.data(), type, shard, strides).type()};
  std::array<MPI_Datatype, 2> datatypes{native.handle(), native.handle()};
  std::array<int, 2> displacements{0, static_cast<int>(second_shard * sizeof(Element))};
};

template <class Element>
void by_datatypes(const Half<Element>& from, Half<Element>& to) {
  const std::array counts{1, 1};
  MPI_Alltoallw(from.memory.data(), counts.data(), from.displacements.data(), from.datatypes.data(),
                to.memory.data(), counts.data(), to.displacements.data(), to.datatypes.data(),
                MPI_COMM_WORLD);
}

auto by_dtpack(const Comm& comm) {
  return [&](const auto& from, const auto& to) {
    comm.all_to_all(from.view, to.view, {from.dimension}, {to.dimension});
  };
}

template <class Element>
auto by_redistribute(const Comm& comm, const Half<Element>& first, const Half<Element>& second) {
  const auto plan = [&](const auto& from, const auto& to) {
    return std::make_shared<Exchange>(
        redistribute(comm, {from.box(to.dimension)}, {to.box(from.dimension)}));
  };
  return [&first, there = plan(first, second), back = plan(second, first)](
             const auto& from, const auto& /*to*/) { (&from == &first ? there : back)->run(); };
}

template <class Element, Call How>
void race_all_to_all(Races& races, benchmark::State& state, const Comms& comms,
                     const Case& tensor) {
  using Real = decltype(std::real(Element{}));
  Half<Element> first(halved(tensor.shape, tensor.concat), row_major, tensor.split);
  Half<Element> second(halved(tensor.shape, tensor.split), tensor.order, tensor.concat);
  std::vector<float> terms(first.view.size() / sizeof(Real));
  fill_with_terms(terms);
  std::ranges::copy(terms, reinterpret_cast<Real*>(first.memory.data()));
  by_datatypes(first, second);
  const std::vector<Element> expected_first = first.memory;
  const std::vector<Element> expected_second = second.memory;

  std::vector<Contender> contenders;
  const auto enter = [&](const char* name, const auto& all_to_all) {
    const auto verify = [&](auto& from, auto& to, const std::vector<Element>& expected) {
      std::ranges::fill(to.memory, Element(-1));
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
  const auto enter_dtpack = [&](const char* name, const Comm& comm) {
    if constexpr (How == Call::redistribute) {
      enter(name, by_redistribute(comm, first, second));
    } else {
      enter(name, by_dtpack(comm));
    }
  };
  std::vector<Element> sent(first.memory.size());
  std::vector<Element> received(sent.size());
  enter_dtpack("dtpack", comms.world);
  enter("MPI", &by_datatypes<Element>);
  enter("by_hand", [&](Half<Element>& from, Half<Element>& to) {
    const auto count = static_cast<int>(sent.size() / 2 * sizeof(Element));
    from.template copy_by_hand<true>(sent.data());
    MPI_Alltoall(sent.data(), count, MPI_BYTE, received.data(), count, MPI_BYTE, MPI_COMM_WORLD);
    to.template copy_by_hand<false>(received.data());
  });
  enter_dtpack("no_shared_memory", comms.no_shared_memory);
  races.run(state, 2 * first.view.size(), contenders);
}

}  // namespace

void add_all_to_all_races(Races& races, const Comms& comms) {
  const auto add = [&](const char* prefix, const Case& tensor, auto race) {
    races.add(prefix + std::string(tensor.name),
              [&, race](benchmark::State& state) { race(races, state, comms, tensor); });
  };
  for (const Case& tensor : cases)
    add("all_to_all/", tensor, race_all_to_all<float, Call::all_to_all>);
  for (const Case& tensor : pencils) {
    add("pencil/complex64_", tensor, race_all_to_all<std::complex<float>, Call::redistribute>);
    add("pencil/complex128_", tensor, race_all_to_all<std::complex<double>, Call::redistribute>);
  }
}

}  // namespace dtpack::bench
