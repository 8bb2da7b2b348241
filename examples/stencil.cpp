// A 27-point stencil on a periodic 3-D grid, with a halo from 26 neighbours. It runs on any number
// of ranks, and checks its result against a serial one.
#include <mpi.h>

#include <array>
#include <dtpack/dtpack.hpp>
#include <dtpack/exchange.hpp>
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

template <class Visit>
void for_each_direction(const Visit& visit) {
  for_each_cell({-1, -1, -1}, {2, 2, 2}, visit);
}

Triple operator+(const Triple& a, const Triple& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}
Triple operator-(const Triple& a) { return {-a[0], -a[1], -a[2]}; }

/// Cells with a layer of ghosts around them, at -1 and at `size`.
struct Grid {
  Triple size;
  Triple padded = size + Triple{2, 2, 2};
  std::vector<double> cells = std::vector<double>(padded[0] * padded[1] * padded[2]);

  double& operator[](const Triple& at) {
    return cells[((at[0] + 1) * padded[1] + at[1] + 1) * padded[2] + at[2] + 1];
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

Grid smoothed(Grid& grid) {
  Grid result{grid.size};
  for_each_cell({}, grid.size, [&](const Triple& at) {
    for_each_direction([&](const Triple& toward) { result[at] += grid[at + toward] / 27; });
  });
  return result;
}

Grid serial_result(const Triple& size) {
  Grid grid = initial(size, {});
  for (int step = 0; step < steps; ++step) {
    for_each_cell({-1, -1, -1}, size + Triple{1, 1, 1}, [&](const Triple& at) {
      Triple owner = at + size;
      for (int d = 0; d < 3; ++d) owner[d] %= size[d];
      grid[at] = grid[owner];
    });
    grid = smoothed(grid);
  }
  return grid;
}

/// The face, edge or corner that lies toward a neighbour: the ghosts, or the cells next to them.
dt::Region region(MPI_Comm ranks, const Triple& place, const Triple& toward, bool is_ghost) {
  Triple sizes{};
  Triple starts{};
  for (int d = 0; d < 3; ++d) {
    sizes[d] = toward[d] == 0 ? block[d] : 1;
    starts[d] = (toward[d] > 0 ? block[d] : 1) + (is_ghost ? toward[d] : 0);
  }
  int neighbour = 0;
  MPI_Cart_rank(ranks, (place + toward).data(), &neighbour);
  return {neighbour, dt::subarray(block + Triple{2, 2, 2}, sizes, starts, dt::float64)};
}

bool run(MPI_Comm ranks, const Triple& shape) {
  const dt::Comm comm(ranks);
  Triple place{};
  MPI_Cart_coords(ranks, comm.rank(), 3, place.data());

  // What goes one way arrives from the other. Listed so, the regions match up even where one rank
  // is the neighbour on several sides.
  std::vector<dt::Region> sends;
  std::vector<dt::Region> receives;
  for_each_direction([&](const Triple& toward) {
    if (toward == Triple{}) return;
    sends.push_back(region(ranks, place, toward, false));
    receives.push_back(region(ranks, place, -toward, true));
  });
  dt::Exchange halo(comm, sends, receives);

  const Triple origin{place[0] * block[0], place[1] * block[1], place[2] * block[2]};
  Grid grid = initial(block, origin);
  for (int step = 0; step < steps; ++step) {
    halo.start({grid.cells.data()});
    halo.wait();
    grid = smoothed(grid);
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
