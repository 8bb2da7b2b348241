// Each rank of a ring owns some columns of a grid, and fills its two ghost columns from its
// neighbours. Then it packs one of them.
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

static void fill_ghosts(double* grid, const dtpack_type* column, int left, int right) {
  const int64_t width = sizeof *grid;
  const dtpack_region sends[] = {{left, column, 1 * width}, {right, column, owned * width}};
  // In this order even when both neighbours are one rank, whose two regions then form one stream.
  const dtpack_region receives[] = {{right, column, (owned + 1) * width}, {left, column, 0}};

  dtpack_comm* comm;
  dtpack_exchange* halo;
  check(dtpack_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
  check(dtpack_exchange_create(comm, 2, sends, 2, receives, NULL, &halo));
  // A solver repeats these two calls at every step.
  check(dtpack_exchange_start(halo, 1, NULL, (void*[]){grid}, NULL));
  check(dtpack_exchange_wait(halo));
  dtpack_exchange_free(halo);
  dtpack_comm_free(comm);
}

static void pack_column(double* top, const dtpack_type* column, double* values) {
  dtpack_view* source;
  dtpack_view* packed;
  check(dtpack_view_create(top, column, 1, NULL, &source));
  check(dtpack_view_bytes(values, rows * sizeof *values, NULL, &packed));
  check(dtpack_pack(source, packed, NULL, NULL));
  dtpack_view_free(source);
  dtpack_view_free(packed);
}

int main(int argc, char** argv) {
  int rank;
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int left = (rank + size - 1) % size;
  const int right = (rank + 1) % size;

  double grid[rows * columns];
  for (int i = 0; i < rows * columns; ++i) grid[i] = value_at(rank, i / columns, i % columns);

  dtpack_type* column;
  double ghosts[rows];
  check(dtpack_type_vector(rows, 1, columns, dtpack_basic_type(DTPACK_FLOAT64), &column));
  fill_ghosts(grid, column, left, right);
  pack_column(grid, column, ghosts);
  dtpack_type_free(column);

  int wrong = 0;
  for (int row = 0; row < rows; ++row) wrong += ghosts[row] != value_at(left, row, owned);
  printf("rank %d of %d %s\n", rank, size, wrong == 0 ? "passed" : "has wrong ghosts");
  MPI_Finalize();
  return wrong != 0;
}
