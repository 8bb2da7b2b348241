// The transposes of a parallel 3-D FFT: from pencils along x, to y, to z, each contiguous along its
// pencils. Prefix sums stand in for the transforms. It runs on any number of ranks, and checks its
// result against a serial one.
#include <mpi.h>

#include <array>
#include <cstdint>
#include <dtpack/dtpack.hpp>
#include <dtpack/patterns.hpp>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace dt = dtpack;

namespace {

using Triple = std::array<std::int64_t, 3>;

constexpr Triple whole{11, 14, 9};

/// A rank's box of the grid. It is whole and contiguous along `axis`, and the other two dimensions
/// are dealt out over a 2-D grid of ranks.
struct Pencils {
  Pencils(int its_axis, const dt::Comm& comm) : axis(its_axis) {
    std::array<int, 2> ranks{};
    MPI_Dims_create(comm.size(), 2, ranks.data());
    const std::array place{comm.rank() % ranks[0], comm.rank() / ranks[0]};
    for (const int i : {0, 1}) {
      const int d = i < axis ? i : i + 1;
      origin[d] = whole[d] * place[i] / ranks[i];
      shape[d] = whole[d] * (place[i] + 1) / ranks[i] - origin[d];
    }
    cells.resize(shape[0] * shape[1] * shape[2]);
  }

  [[nodiscard]] Triple strides() const {
    Triple result{};
    result[axis] = 1;
    result[(axis + 1) % 3] = shape[axis];
    result[(axis + 2) % 3] = shape[axis] * shape[(axis + 1) % 3];
    return result;
  }
  [[nodiscard]] dt::Box box() {
    return {dt::tensor(cells.data(), dt::float64, shape, strides()),
            {origin.begin(), origin.end()}};
  }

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

bool run(const dt::Comm& comm) {
  Pencils x(0, comm);
  Pencils y(1, comm);
  Pencils z(2, comm);
  for (std::int64_t cell = 0; cell < std::ssize(x.cells); ++cell)
    x.cells[cell] = input_at(x.place_of(cell));

  // Each rank says which box it has and which it wants. The views' strides do the reordering.
  dt::Exchange x_to_y = dt::redistribute(comm, {x.box()}, {y.box()});
  dt::Exchange y_to_z = dt::redistribute(comm, {y.box()}, {z.box()});
  x.transform();
  x_to_y.run();
  y.transform();
  y_to_z.run();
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
  const bool is_right = run(world);
  std::cout << "rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size()) +
                   (is_right ? " passed\n" : " differs from the serial result\n");
  MPI_Finalize();
  return is_right ? 0 : 1;
}
