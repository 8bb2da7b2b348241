// The transposes of a parallel 3-D FFT: from pencils along x, to y, to z, each contiguous along its
// pencils. Prefix sums stand in for the transforms. It runs on any number of ranks, and checks its
// result against a serial one.
#include <mpi.h>

#include <array>
#include <cstdint>
#include <dtpack/comm.hpp>
#include <dtpack/dtpack.hpp>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace dt = dtpack;

namespace {

using Triple = std::array<std::int64_t, 3>;

constexpr Triple whole{11, 14, 9};

/// A dimension of the grid, dealt out as evenly as it goes.
dt::Shards shards(int dimension, const dt::Comm& ranks) {
  dt::Shards cut{dimension};
  for (int rank = 0; rank < ranks.size(); ++rank) {
    cut.sizes.push_back((whole[dimension] + rank) / ranks.size());
  }
  return cut;
}

/// A box of the grid that is contiguous along `axis`.
struct Pencils {
  explicit Pencils(int its_axis) : axis(its_axis) {}

  /// Keeps this rank's shard of a dimension.
  Pencils& cut(int dimension, const dt::Comm& ranks) {
    const std::vector<std::int64_t> sizes = shards(dimension, ranks).sizes;
    shape[dimension] = sizes[ranks.rank()];
    origin[dimension] =
        std::accumulate(sizes.begin(), sizes.begin() + ranks.rank(), std::int64_t{0});
    cells.resize(shape[0] * shape[1] * shape[2]);
    return *this;
  }

  [[nodiscard]] Triple strides() const {
    Triple result{};
    result[axis] = 1;
    result[(axis + 1) % 3] = shape[axis];
    result[(axis + 2) % 3] = shape[axis] * shape[(axis + 1) % 3];
    return result;
  }
  [[nodiscard]] dt::View view() { return dt::tensor(cells.data(), dt::float64, shape, strides()); }

  /// Where in the grid a cell lies.
  [[nodiscard]] Triple place_of(std::int64_t cell) const {
    Triple place = origin;
    for (int d = 0; d < 3; ++d) place[d] += cell / strides()[d] % shape[d];
    return place;
  }

  void transform() {
    for (auto pencil = cells.begin(); pencil != cells.end(); pencil += shape[axis]) {
      std::partial_sum(pencil, pencil + shape[axis], pencil);
    }
  }

  int axis;
  Triple shape = whole;
  Triple origin{};
  std::vector<double> cells;
};

double input_at(const Triple& place) {
  return static_cast<double>((place[0] * 31 + place[1] * 17 + place[2] * 7) % 101);
}

double serial_result_at(const Triple& place) {
  double sum = 0;
  for (std::int64_t i = 0; i <= place[0]; ++i) {
    for (std::int64_t j = 0; j <= place[1]; ++j) {
      for (std::int64_t k = 0; k <= place[2]; ++k) sum += input_at({i, j, k});
    }
  }
  return sum;
}

bool run(const dt::Comm& row, const dt::Comm& column) {
  Pencils x = Pencils(0).cut(1, row).cut(2, column);
  Pencils y = Pencils(1).cut(0, row).cut(2, column);
  Pencils z = Pencils(2).cut(0, row).cut(1, column);
  for (std::int64_t cell = 0; cell < std::ssize(x.cells); ++cell)
    x.cells[cell] = input_at(x.place_of(cell));

  // Each call splits the dimension that was whole, joins the next, and reorders on the way.
  x.transform();
  row.all_to_all(x.view(), y.view(), shards(0, row), shards(1, row));
  y.transform();
  column.all_to_all(y.view(), z.view(), shards(1, column), shards(2, column));
  z.transform();

  bool is_right = true;
  for (std::int64_t cell = 0; cell < std::ssize(z.cells); ++cell) {
    is_right &= z.cells[cell] == serial_result_at(z.place_of(cell));
  }
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const dt::Comm world(MPI_COMM_WORLD);
  std::array<int, 2> grid{};
  MPI_Dims_create(world.size(), 2, grid.data());
  MPI_Comm row = MPI_COMM_NULL;
  MPI_Comm column = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() / grid[0], 0, &row);
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() % grid[0], 0, &column);

  const bool is_right = run(dt::Comm(row), dt::Comm(column));
  std::cout << "rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size()) +
                   (is_right ? " passed\n" : " differs from the serial result\n");
  MPI_Comm_free(&row);
  MPI_Comm_free(&column);
  MPI_Finalize();
  return is_right ? 0 : 1;
}
