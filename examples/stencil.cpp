// A 27-point stencil on a periodic 3-D grid, with a halo from 26 neighbours. It runs on any number
// of ranks, and checks its result against a serial one.
#include <mpi.h>

#include <array>
#include <dtpack/dtpack.hpp>
#include <dtpack/patterns.hpp>
#include <iostream>
#include <string>
#include <vector>

namespace dt = dtpack;

namespace {

using Triple = std::array<int, 3>;

constexpr Triple block{6, 10, 8};  // Each rank's own cells.
constexpr int steps = 4;

/// Visits every cell from `first` up to, but not including, `end`.
template <class Visit>
void for_each_cell(const Triple& first, const Triple& end, const Visit& visit) {
  for (int i = first[0]; i < end[0]; ++i) {
    for (int j = first[1]; j < end[1]; ++j) {
      for (int k = first[2]; k < end[2]; ++k) visit(Triple{i, j, k});
    }
  }
}

Triple operator+(const Triple& a, const Triple& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}

/// Cells with a layer of ghosts around them, at -1 and at `size`.
struct Grid {
  Triple size;
  Triple padded = size + Triple{2, 2, 2};
  std::vector<double> cells = std::vector<double>(padded[0] * padded[1] * padded[2]);

  double& operator[](const Triple& at) {
    return cells[((at[0] + 1) * padded[1] + at[1] + 1) * padded[2] + at[2] + 1];
  }
  dt::View view() {
    return dt::tensor(cells.data(), dt::float64, padded, {padded[1] * padded[2], padded[2], 1});
  }
};

Grid initial(const Triple& size, const Triple& origin) {
  Grid grid{size};
  for_each_cell({}, size, [&](const Triple& at) {
    const Triple global = at + origin;
    grid[at] = (global[0] * 31 + global[1] * 17 + global[2] * 7) % 101;
  });
  return grid;
}

void smooth(Grid& grid) {
  Grid before = grid;
  for_each_cell({}, grid.size, [&](const Triple& at) {
    grid[at] = 0;
    for_each_cell({-1, -1, -1}, {2, 2, 2},
                  [&](const Triple& toward) { grid[at] += before[at + toward] / 27; });
  });
}

Grid serial_result(const Triple& size) {
  Grid grid = initial(size, {});
  for (int step = 0; step < steps; ++step) {
    for_each_cell({-1, -1, -1}, size + Triple{1, 1, 1}, [&](const Triple& at) {
      Triple owner = at + size;
      for (int d = 0; d < 3; ++d) owner[d] %= size[d];
      grid[at] = grid[owner];
    });
    smooth(grid);
  }
  return grid;
}

bool run(MPI_Comm ranks, const Triple& shape) {
  const dt::Comm comm(ranks);
  Triple place{};
  MPI_Cart_coords(ranks, comm.rank(), 3, place.data());
  const Triple origin{place[0] * block[0], place[1] * block[1], place[2] * block[2]};
  Grid grid = initial(block, origin);

  // The communicator tells how the ranks are placed, and that the grid wraps.
  dt::Exchange halo = dt::halo(comm, {grid.view()});
  for (int step = 0; step < steps; ++step) {
    halo.run();
    smooth(grid);
  }

  Grid expected = serial_result({shape[0] * block[0], shape[1] * block[1], shape[2] * block[2]});
  bool is_right = true;
  for_each_cell({}, block,
                [&](const Triple& at) { is_right &= grid[at] == expected[at + origin]; });
  std::cout << "rank " + std::to_string(comm.rank()) + " of " + std::to_string(comm.size()) +
                   (is_right ? " passed\n" : " differs from the serial result\n");
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  Triple shape{};
  MPI_Comm ranks = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 3, shape.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, shape.data(), Triple{1, 1, 1}.data(), 0, &ranks);
  const bool is_right = run(ranks, shape);
  MPI_Comm_free(&ranks);
  MPI_Finalize();
  return is_right ? 0 : 1;
}
