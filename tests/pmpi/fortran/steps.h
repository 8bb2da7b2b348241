// The steps in a request's life, taken in C. Handles are Fortran's, and harness.f90 has the
// contract.
#ifndef DTPACK_TESTS_PMPI_FORTRAN_STEPS_H
#define DTPACK_TESTS_PMPI_FORTRAN_STEPS_H

#include <mpi.h>
#include <stdbool.h>

enum { rows = 3, columns = 8 };

void c_make_row(MPI_Fint* row);
void c_free_row(MPI_Fint* row);
void c_post_receive(bool persistent, MPI_Fint* matrix, MPI_Fint row, MPI_Fint* request);
void c_post_send(bool persistent, MPI_Fint* matrix, MPI_Fint row, MPI_Fint* request);
void c_start(MPI_Fint* request);
void c_wait(MPI_Fint* request);
void c_free(MPI_Fint* request);

#endif
