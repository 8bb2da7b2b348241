! Times the 26-neighbour halo exchange of a periodic grid of doubles, as a plain Fortran program.
! Fortran has no way past the interposer, so ../with_and_without.py compares separate runs.
!
!   fortran_halo_bench            lists the races, each as fortran_halo/BINDING/TYPES/EDGE
!   fortran_halo_bench NAME...    runs these, and prints "round NAME BYTES SECONDS" for each round
!
! TYPES is `kept`, or `anew` where each exchange makes and frees its own. EDGE is the side of the
! cube that a rank owns.

module halo_with_mpi
  use mpi
#define HANDLE(kind) integer
#include "halo.inc"
#undef HANDLE
end module

module halo_with_mpi_f08
  use mpi_f08
#define HANDLE(kind) type(kind)
#include "halo.inc"
end module

program fortran_halo_bench
  use, intrinsic :: iso_fortran_env, only: error_unit
  use halo_with_mpi, only: race_with_mpi => race
  use halo_with_mpi_f08, only: race_with_mpi_f08 => race
  use mpi_f08
  implicit none

  type :: halo_race
    character(64) :: name
    logical :: f08, anew
    integer :: edge
  end type

  integer, parameter :: edges(*) = [16, 32, 64, 128]
  type(halo_race) :: races(4 * size(edges))
  character(64) :: name
  integer :: rank, argument, n

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  races = [of_each_size("mpi", "kept"), of_each_size("mpi", "anew"), &
           of_each_size("mpi_f08", "kept"), of_each_size("mpi_f08", "anew")]
  if (command_argument_count() == 0 .and. rank == 0) then
    print "(a)", (trim(races(n)%name), n=1, size(races))
  end if

  do argument = 1, command_argument_count()
    call get_command_argument(argument, name)
    n = findloc(races%name == name, .true., dim=1)
    if (n == 0) then
      write (error_unit, "(3a)") "There is no race ", trim(name), "; no arguments lists them."
      call MPI_Abort(MPI_COMM_WORLD, 1)
    else if (races(n)%f08) then
      call race_with_mpi_f08(trim(name), races(n)%edge, races(n)%anew)
    else
      call race_with_mpi(trim(name), races(n)%edge, races(n)%anew)
    end if
  end do
  call MPI_Finalize()

contains

  function of_each_size(binding, types) result(list)
    character(*), intent(in) :: binding, types
    type(halo_race) :: list(size(edges))
    integer :: i

    do i = 1, size(edges)
      list(i) = halo_race("", binding == "mpi_f08", types == "anew", edges(i))
      write (list(i)%name, "(5a, i0)") "fortran_halo/", binding, "/", types, "/", edges(i)
    end do
  end function

end program
