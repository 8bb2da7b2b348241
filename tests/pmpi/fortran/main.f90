! Tests the interposer from a Fortran program.
!
!   mpiexec -n 2 env LD_PRELOAD=libdtpack_pmpi.so DTPACK_FORCE=1 DTPACK_STATS=1 \
!     pmpi_fortran_test SUITE...
!
! The suites are mpif_h, mpi, mpi_f08 and mixed. The first one's binding starts and finalises MPI.
! Without the two variables it checks only the data, so it also passes without the interposer.
program pmpi_fortran_test
  use, intrinsic :: iso_c_binding, only: c_bool, c_funloc, c_funptr
  use harness, only: failures, rank
  use suites, only: run_suite
  use with_mpi, only: initialize_mpi => initialize, finalize_mpi => finalize
  use with_mpi_f08, only: initialize_mpi_f08 => initialize, finalize_mpi_f08 => finalize
  use with_mpif_h, only: initialize_mpif_h => initialize, finalize_mpif_h => finalize
  implicit none

  interface
    logical(c_bool) function finalize_and_check_stats(finalize) bind(C)
      import
      type(c_funptr), value :: finalize
    end function
  end interface

  type(c_funptr) :: finalize
  character(16) :: suite
  integer :: argument

  call get_command_argument(1, suite)
  select case (suite)
  case ("mpif_h")
    call initialize_mpif_h()
    finalize = c_funloc(finalize_mpif_h)
  case ("mpi")
    call initialize_mpi()
    finalize = c_funloc(finalize_mpi)
  case default
    call initialize_mpi_f08()
    finalize = c_funloc(finalize_mpi_f08)
  end select

  do argument = 1, max(command_argument_count(), 1)
    call get_command_argument(argument, suite)
    call run_suite(trim(suite))
  end do

  if (.not. finalize_and_check_stats(finalize)) stop 1
  if (failures > 0) stop 1
  print "(a, i0, a)", "rank ", rank, " of 2 passed"
end program
