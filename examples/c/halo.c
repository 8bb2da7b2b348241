// Each rank of a ring owns some columns of a grid, and fills its two ghost columns from its
// neighbours.
//
//   cc halo.c $(pkg-config --cflags --libs dtpack-mpi) -o halo && mpiexec -n 3 ./halo
#include <mpi.h>
#include <stdio.h>

// After mpi.h, so that it declares the calls that take MPI's handles.
#include <dtpack/dtpack.h>

enum { rows = 4, owned = 3, columns = 1 + owned + 1 };

static void check(dtpack_error_code code) {
  if (code == DTPACK_SUCCESS) return;
  fprintf(stderr, "%s\n", dtpack_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static double value_at(int rank, int row, int column) { return 100 * rank + 10 * row + column; }

int main(int argc, char** argv) {
  int rank;
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  double grid[rows][columns];
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      grid[row][column] = value_at(rank, row, column);
  }

  // The ranks lie side by side, and only the columns have ghosts.
  const dtpack_halo_options ring = {.struct_size = sizeof ring,
                                    .grid_count = 2,
                                    .grid = (int64_t[]){1, size},
                                    .width_count = 2,
                                    .width = (int64_t[]){0, 1},
                                    .periodic_count = 1,
                                    .periodic = (int[]){1}};
  dtpack_comm* comm;
  dtpack_view* field;
  dtpack_exchange* halo;
  check(dtpack_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
  check(dtpack_view_tensor(grid, dtpack_basic_type(DTPACK_FLOAT64), 2, (int64_t[]){rows, columns},
                           (int64_t[]){columns, 1}, NULL, &field));
  check(dtpack_halo(comm, 1, (const dtpack_view*[]){field}, &ring, &halo));
  // A solver repeats this call at every step.
  check(dtpack_exchange_run_planned(halo, NULL));
  dtpack_exchange_free(halo);
  dtpack_view_free(field);
  dtpack_comm_free(comm);

  int wrong = 0;
  for (int row = 0; row < rows; ++row) {
    wrong += grid[row][0] != value_at((rank + size - 1) % size, row, owned);
    wrong += grid[row][owned + 1] != value_at((rank + 1) % size, row, 1);
  }
  printf("rank %d of %d %s\n", rank, size, wrong == 0 ? "passed" : "has wrong ghosts");
  MPI_Finalize();
  return wrong != 0;
}
