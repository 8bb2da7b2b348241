! The cases that keep to one binding. This file is compiled once for each, and these macros hide how
! the bindings spell handles and statuses.

#ifdef WITH_MPI_F08
#define HANDLE(kind) type(kind)
#define INTEGER_OF(handle) handle%MPI_VAL
#define ONE_STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define STATUS_AT(statuses, index) statuses(index)
#define FIELD(status, name) status%name
#else
#define HANDLE(kind) integer
#define INTEGER_OF(handle) handle
#define ONE_STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define STATUS_AT(statuses, index) statuses(:, index)
#define FIELD(status, name) status(name)
#endif

#ifdef HAS_MPIX_INIT
#define MPI_Alltoallw_init MPIX_Alltoallw_init
#define MPI_Bcast_init MPIX_Bcast_init
#endif

#if defined(WITH_MPI_F08)
#define BINDING "mpi_f08"
module with_mpi_f08
  use mpi_f08
#ifdef HAS_MPIX_INIT
  use mpi_f08_ext
#endif
#elif defined(WITH_MPI)
#define BINDING "mpi"
module with_mpi
  use mpi
#else
#define BINDING "mpif_h"
module with_mpif_h
#endif
  use, intrinsic :: iso_fortran_env, only: int8, real32, real64
  use harness
  implicit none
#ifdef WITH_MPIF_H
  include "mpif.h"
#endif
  private
  public :: initialize, finalize, run_cases, own_steps

  ! The first row of a matrix, with the extent of the whole matrix.
  HANDLE(MPI_Datatype) :: row, both_rows(2)
  HANDLE(MPI_Comm) :: world
  integer :: error

  ! Counts and displacements, which must outlive a non-blocking collective.
  integer, parameter :: matrix_bytes = rows * columns * storage_size(0) / 8
  integer :: ones(2) = 1, ordered(2) = [0, 1], reversed(2) = [1, 0]
  integer :: ordered_bytes(2) = [0, matrix_bytes], reversed_bytes(2) = [matrix_bytes, 0]

contains

  subroutine initialize()
    call MPI_Init(error)
  end subroutine

  subroutine finalize() bind(C, name="")
    call MPI_Finalize(error)
  end subroutine

  subroutine run_cases()
    world = MPI_COMM_WORLD
    row = row_of(MPI_INTEGER, storage_size(sent) / 8)
    both_rows = row
    call run(BINDING, "blocking_messages", blocking_messages)
    call run(BINDING, "short_message", short_message)
    call run(BINDING, "matched_receives", matched_receives)
    call run(BINDING, "pack_and_unpack", pack_and_unpack)
    call run(BINDING, "bottom", bottom)
    call run(BINDING, "complete_one", complete_one)
    call run(BINDING, "complete_any_or_some", complete_any_or_some)
    call run(BINDING, "complete_all", complete_all)
    call run(BINDING, "ignored_statuses", ignored_statuses)
    call run(BINDING, "start_all", start_all)
    call run(BINDING, "cancelled_receive", cancelled_receive)
    call run(BINDING, "contiguous_sections", contiguous_sections)
    call run(BINDING, "strided_sections", strided_sections)
    call run(BINDING, "strided_sections_of_a_derived_type", strided_sections_of_a_derived_type)
    call run(BINDING, "basic_types", basic_types)
    call run(BINDING, "struct", struct)
    call run(BINDING, "rooted_collectives", rooted_collectives)
    call run(BINDING, "all_to_all_collectives", all_to_all_collectives)
    call run(BINDING, "in_place_collectives", in_place_collectives)
    call run(BINDING, "neighbour_collectives", neighbour_collectives)
    call run(BINDING, "nonblocking_collectives", nonblocking_collectives)
#if defined(HAS_MPI_INIT) || defined(HAS_MPIX_INIT)
    call run(BINDING, "persistent_collectives", persistent_collectives)
#endif
    call MPI_Type_free(row, error)
  end subroutine

  ! A committed type for the first row of a matrix of these elements.
  function row_of(element, element_bytes) result(resized)
    HANDLE(MPI_Datatype), intent(in) :: element
    integer, intent(in) :: element_bytes
    HANDLE(MPI_Datatype) :: vector, resized

    call MPI_Type_vector(columns, 1, rows, element, vector, error)
    call MPI_Type_create_resized(vector, 0_MPI_ADDRESS_KIND, &
                                 int(rows * columns * element_bytes, MPI_ADDRESS_KIND), resized, &
                                 error)
    call MPI_Type_free(vector, error)
    call MPI_Type_commit(resized, error)
  end function

  logical function mpi_is(name)
    character(*), intent(in) :: name
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length

    call MPI_Get_library_version(version, length, error)
    mpi_is = index(version(:length), name) == 1
  end function

#include "collectives.inc"
#include "messages.inc"
#include "requests.inc"
#include "sections.inc"
#include "steps.inc"
#include "types.inc"

end module
