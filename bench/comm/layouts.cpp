#include "bench/comm/layouts.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <random>

#include "dtpack/constructors.hpp"
#include "workloads/catalogue.hpp"

namespace dtpack::bench {
namespace {

using std::int64_t;

/// `walk` calls its argument with the start and length of each block, in floats. It is inlined
/// into both loops, which so know every length at compile time.
template <class Walk>
Layout with_loops(std::vector<Type> regions, const Walk& walk) {
  return {std::move(regions),
          [walk](const float* array, float* packed) {
            walk([&](int64_t start, int64_t length) {
              std::memcpy(packed, array + start, length * sizeof(float));
              packed += length;
            });
          },
          [walk](const float* packed, float* array) {
            walk([&](int64_t start, int64_t length) {
              std::memcpy(array + start, packed, length * sizeof(float));
              packed += length;
            });
          }};
}

/// The first `Length` of each row of a matrix.
template <int64_t Rows, int64_t Length, int64_t Pitch>
Layout rows() {
  return with_loops({vector(Rows, Length, Pitch, float32)}, [](const auto& copy) {
    for (int64_t row = 0; row < Rows; ++row) copy(row * Pitch, Length);
  });
}

template <int64_t Side>
Layout transpose() {
  const Type by_columns = hvector(Side, 1, sizeof(float), vector(Side, 1, Side, float32));
  return with_loops({by_columns}, [](const auto& copy) {
    for (int64_t column = 0; column < Side; ++column) {
      for (int64_t row = 0; row < Side; ++row) copy(row * Side + column, 1);
    }
  });
}

/// A random `Count` of `Population` blocks, in no order.
template <int64_t Count, int64_t Population, int64_t Length>
Layout unsorted() {
  std::vector<std::int32_t> starts(Population);
  std::ranges::generate(starts, [n = 0]() mutable { return n++ * Length; });
  std::ranges::shuffle(starts, std::mt19937(Count));
  starts.resize(Count);
  return with_loops({indexed_block(Length, starts, float32)}, [starts](const auto& copy) {
    for (const int64_t start : starts) copy(start, Length);
  });
}

/// A cube of `Cells` a side, within ghost cells that are `Depth` deep.
template <int64_t Cells, int64_t Depth>
struct Grid {
  static constexpr int64_t side = Cells + 2 * Depth;

  /// The inner cells at one end of an axis.
  template <int64_t Planes, int64_t Rows, int64_t Length>
  static Layout face() {
    const Type cells =
        subarray({side, side, side}, {Planes, Rows, Length}, {Depth, Depth, Depth}, float32);
    return with_loops({cells}, [](const auto& copy) {
      walk_box<Length>((Depth * side + Depth) * side + Depth, Planes, Rows, copy);
    });
  }

  /// The ghost cells of all 26 neighbours.
  static Layout halo() {
    return with_loops(workloads::halo_regions(Cells, float32, Depth), [](const auto& copy) {
      constexpr std::array<int64_t, 3> starts{0, Depth, Depth + Cells};
      constexpr std::array<int64_t, 3> lengths{Depth, Cells, Depth};
      for (int z = 0; z < 3; ++z) {
        for (int y = 0; y < 3; ++y) {
          const int64_t row = (starts[z] * side + starts[y]) * side;
          walk_box<Depth>(row, lengths[z], lengths[y], copy);
          if (z != 1 || y != 1) walk_box<Cells>(row + starts[1], lengths[z], lengths[y], copy);
          walk_box<Depth>(row + starts[2], lengths[z], lengths[y], copy);
        }
      }
    });
  }

  template <int64_t Length, class Copy>
  static void walk_box(int64_t start, int64_t planes, int64_t rows, const Copy& copy) {
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t row = 0; row < rows; ++row) copy(start + (plane * side + row) * side, Length);
    }
  }
};

constexpr auto entries = std::to_array<NamedLayout>({
    {"column_16", rows<16, 1, 16>},
    {"face_32_x", Grid<32, 1>::face<32, 32, 1>},
    {"face_32_y", Grid<32, 1>::face<32, 1, 32>},
    {"face_32_z", Grid<32, 1>::face<1, 32, 32>},
    {"face_192_x1", Grid<192, 3>::face<192, 192, 1>},
    {"face_192_x", Grid<192, 3>::face<192, 192, 3>},
    {"face_192_y", Grid<192, 3>::face<192, 3, 192>},
    {"face_192_z", Grid<192, 3>::face<3, 192, 192>},
    {"whole_halo_32", Grid<32, 1>::halo},
    {"whole_halo_64", Grid<64, 2>::halo},
    {"whole_halo_192", Grid<192, 3>::halo},
    {"transpose_128", transpose<128>},
    {"transpose_1024", transpose<1024>},
    {"rows_64KiB", rows<64, 256, 512>},
    {"rows_4MiB", rows<4096, 256, 512>},
    {"unsorted_2000", unsorted<2'000, 8'000, 1>},
    {"unsorted_50000", unsorted<50'000, 200'000, 1>},
    {"pages_8MiB", unsorted<2048, 8192, 1024>},
});

}  // namespace

Type Layout::whole() const {
  if (regions.size() == 1) return regions[0];
  return structure(std::vector<int64_t>(regions.size(), 1), std::vector<int64_t>(regions.size(), 0),
                   regions);
}

std::span<const NamedLayout> float_layouts() { return entries; }

}  // namespace dtpack::bench
