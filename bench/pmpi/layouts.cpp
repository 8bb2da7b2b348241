#include "bench/pmpi/layouts.hpp"

#include <array>
#include <bit>
#include <random>
#include <vector>

namespace dtpack::bench {
namespace {

constexpr int double_bytes = sizeof(double);

/// The rows of the squarest matrix that has this many elements, a power of two.
int rows_of(int elements) { return 1 << (std::countr_zero(static_cast<unsigned>(elements)) / 2); }

/// Frees `inner`, which a program would not keep either.
MPI_Datatype resized(const MpiCalls& mpi, MPI_Datatype inner, MPI_Aint lower, MPI_Aint extent) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_create_resized(inner, lower, extent, &type);
  mpi.Type_free(&inner);
  return type;
}

/// Every other block. The variants have up to an eighth fewer blocks, and then wider gaps.
template <int block_bytes>
Items strided(const MpiCalls& mpi, const Shape& shape) {
  constexpr bool is_float = block_bytes < double_bytes;
  constexpr int length = is_float ? 1 : block_bytes / double_bytes;
  const int blocks = shape.bytes / block_bytes;
  const int counts = blocks / 8 + 1;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_vector(blocks - shape.variant % counts, length, 2 * length + shape.variant / counts,
                  is_float ? MPI_FLOAT : MPI_DOUBLE, &type);
  return {1, type};
}

/// Two layers across the fastest axis. That axis is short, so that the largest faces fit in memory.
Items face(const MpiCalls& mpi, const Shape& shape) {
  const int cells = shape.bytes / double_bytes / 2;
  const int rows = rows_of(cells);
  const int columns = cells / rows;
  const std::array sizes{rows + 2 + shape.variant % 16, columns + 2 + shape.variant / 16 % 16,
                         12 + shape.variant / 256};
  const std::array subsizes{rows, columns, 2};
  const std::array starts{1, 1, 2};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_create_subarray(3, sizes.data(), subsizes.data(), starts.data(), MPI_ORDER_C, MPI_DOUBLE,
                           &type);
  return {1, type};
}

/// Ascending blocks of random lengths and gaps. Each pair of them has twice the mean length.
struct BlockList {
  void extend(int blocks, int mean_length) {
    const auto some_length = [&] { return 1 + static_cast<int>(random() % (2 * mean_length - 1)); };
    while (std::ssize(lengths) < blocks) {
      const int first = some_length();
      for (const int length : {first, 2 * mean_length - first}) {
        lengths.push_back(length);
        displacements.push_back(end);
        end += length + some_length();
      }
    }
  }

  std::vector<int> lengths;
  std::vector<int> displacements;
  int end = 0;
  std::minstd_rand random;
};

/// The list is kept, so that making it is no part of making a type. A variant starts further on.
template <int mean_length>
Items indexed(const MpiCalls& mpi, const Shape& shape) {
  static BlockList list;
  const int first = 2 * shape.variant;
  const int blocks = shape.bytes / double_bytes / mean_length;
  list.extend(first + blocks, mean_length);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_indexed(blocks, &list.lengths[first], &list.displacements[first], MPI_DOUBLE, &type);
  return {1, type};
}

/// An array of {double[3], int}. The variants lie at other addresses.
Items structs(const MpiCalls& mpi, const Shape& shape) {
  const MPI_Aint start = shape.variant * double_bytes;
  const std::array lengths{3, 1};
  const std::array displacements{start, start + 3 * double_bytes};
  const std::array<MPI_Datatype, 2> members{MPI_DOUBLE, MPI_INT};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_create_struct(2, lengths.data(), displacements.data(), members.data(), &type);
  return {shape.bytes / (3 * double_bytes + 4), resized(mpi, type, start, 4 * double_bytes)};
}

/// Three of the fields of an array of particles, which are all doubles.
Items fields(const MpiCalls& mpi, const Shape& shape) {
  const std::array lengths{3, 1, 2};
  const std::array displacements{shape.variant, shape.variant + 6, shape.variant + 8};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_indexed(3, lengths.data(), displacements.data(), MPI_DOUBLE, &type);
  return {shape.bytes / (6 * double_bytes), resized(mpi, type, 0, 12 * double_bytes)};
}

/// A matrix's columns, one after another. Each block has some of them. Rows whose length is a power
/// of two share few of the cache's sets, which makes a walk down a column much slower.
template <bool is_power_of_two>
Items transposed(const MpiCalls& mpi, const Shape& shape) {
  const int rows = rows_of(shape.bytes / double_bytes);
  const int all_columns = shape.bytes / double_bytes / rows;
  const int columns = is_power_of_two ? all_columns : all_columns * 15 / 16;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  mpi.Type_vector(rows, 1, columns * shape.blocks + shape.variant, MPI_DOUBLE, &column);
  return {columns, resized(mpi, column, 0, double_bytes)};
}

Items dense(const MpiCalls& mpi, const Shape& shape) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  mpi.Type_contiguous(4, MPI_DOUBLE, &type);
  return {shape.bytes / (4 * double_bytes), type};
}

}  // namespace

std::span<const Layout> layouts() {
  static const std::array<Layout, 13> all{{
      {"strided_4", strided<4>, MPI_FLOAT},
      {"strided_8", strided<8>, MPI_DOUBLE},
      {"strided_64", strided<64>, MPI_DOUBLE, 128},
      {"strided_1024", strided<1024>, MPI_DOUBLE, 2048},
      {"face", face, MPI_DOUBLE},
      {"indexed_short", indexed<2>, MPI_DOUBLE},
      {"indexed_medium", indexed<8>, MPI_DOUBLE, 128},
      {"indexed_long", indexed<32>, MPI_DOUBLE, 512},
      {"structs", structs, MPI_PACKED},
      {"fields", fields, MPI_DOUBLE},
      {"transposed", transposed<true>, MPI_DOUBLE},
      {"uneven_transposed", transposed<false>, MPI_DOUBLE},
      {"dense", dense, MPI_DOUBLE},
  }};
  return all;
}

}  // namespace dtpack::bench
