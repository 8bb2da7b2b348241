// A C program that loads Fortran only after it has used MPI, as Python does with an extension.
// MPI's Fortran bindings then arrive after the interposer has seen its first calls.
//
//   pmpi_fortran_late_test LIBRARY
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stats.h"
#include "steps.h"

static int rank;

static void require(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "rank %d is wrong in: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

// The interposer must handle the call under the first name, and never under the second.
static void swap_rows_under_both_names(void) {
  const int peer = 1 - rank;
  MPI_Fint row = 0;
  MPI_Fint matrix[columns][rows] = {{rank, rank}};
  c_make_row(&row);
  MPI_Sendrecv_replace(matrix, 1, MPI_Type_f2c(row), peer, 0, peer, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  expect_handled("Sendrecv_replace");
  require(matrix[0][0] == peer && matrix[0][1] == rank, "MPI_Sendrecv_replace");
  PMPI_Sendrecv_replace(matrix, 1, MPI_Type_f2c(row), peer, 0, peer, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
  require(matrix[0][0] == rank && matrix[0][1] == rank, "PMPI_Sendrecv_replace");
  c_free_row(&row);
}

static void run_suites_in(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  require(library != NULL, dlerror());
  void* symbol = dlsym(library, "run_all_suites");
  require(symbol != NULL, dlerror());
  // ISO C has no cast from an object pointer to a function pointer.
  bool (*run_all_suites)(void) = NULL;
  memcpy((void*)&run_all_suites, (const void*)&symbol, sizeof symbol);
  require(run_all_suites(), "the Fortran suites");
}

static void finalize(void) { MPI_Finalize(); }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  require(argc == 2, "its arguments, which are the library's path alone");
  require(!dlsym(dlopen(NULL, RTLD_NOW), "mpi_comm_rank_"),
          "having the Fortran bindings from the start");

  swap_rows_under_both_names();
  run_suites_in(argv[1]);
  swap_rows_under_both_names();

  if (!finalize_and_check_stats(finalize)) return 1;
  printf("rank %d of 2 passed\n", rank);
  return 0;
}
