#include "steps.h"

#include "stats.h"

static int peer(void) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return 1 - rank;
}

void c_make_row(MPI_Fint* row) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(columns, 1, rows, MPI_INTEGER, &type);
  MPI_Type_commit(&type);
  *row = MPI_Type_c2f(type);
}

void c_free_row(MPI_Fint* row) {
  MPI_Datatype type = MPI_Type_f2c(*row);
  MPI_Type_free(&type);
  *row = MPI_Type_c2f(type);
}

void c_post_receive(bool persistent, MPI_Fint* matrix, MPI_Fint row, MPI_Fint* request) {
  MPI_Request handle = MPI_REQUEST_NULL;
  (persistent ? MPI_Recv_init : MPI_Irecv)(matrix, 1, MPI_Type_f2c(row), peer(), 0, MPI_COMM_WORLD,
                                           &handle);
  expect_handled(persistent ? "Recv_init" : "Irecv");
  *request = MPI_Request_c2f(handle);
}

void c_post_send(bool persistent, MPI_Fint* matrix, MPI_Fint row, MPI_Fint* request) {
  MPI_Request handle = MPI_REQUEST_NULL;
  (persistent ? MPI_Send_init : MPI_Isend)(matrix, 1, MPI_Type_f2c(row), peer(), 0, MPI_COMM_WORLD,
                                           &handle);
  expect_handled(persistent ? "Send_init" : "Isend");
  *request = MPI_Request_c2f(handle);
}

void c_start(MPI_Fint* request) {
  MPI_Request handle = MPI_Request_f2c(*request);
  MPI_Start(&handle);
  *request = MPI_Request_c2f(handle);
}

void c_wait(MPI_Fint* request) {
  MPI_Request handle = MPI_Request_f2c(*request);
  MPI_Wait(&handle, MPI_STATUS_IGNORE);
  *request = MPI_Request_c2f(handle);
}

void c_free(MPI_Fint* request) {
  MPI_Request handle = MPI_Request_f2c(*request);
  MPI_Request_free(&handle);
  *request = MPI_Request_c2f(handle);
}
