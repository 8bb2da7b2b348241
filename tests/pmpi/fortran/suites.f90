! Runs the suites, for a main program in Fortran or in C.
module suites
  use harness
  use mixed, only: run_mixed => run_cases
  use mpi_f08
  use with_mpi, only: run_mpi => run_cases
  use with_mpi_f08, only: run_mpi_f08 => run_cases
  use with_mpif_h, only: run_mpif_h => run_cases
  implicit none
  private
  public :: run_suite, run_all_suites

contains

  subroutine run_suite(name)
    character(*), intent(in) :: name
    integer :: ranks

    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks /= 2) error stop "The cases need two ranks."
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    peer = 1 - rank
    select case (name)
    case ("mpif_h")
      call run_mpif_h()
    case ("mpi")
      call run_mpi()
    case ("mpi_f08")
      call run_mpi_f08()
    case ("mixed")
      call run_mixed()
    case default
      error stop "The suites are mpif_h, mpi, mpi_f08 and mixed."
    end select
  end subroutine

  ! Tells whether they have passed.
  logical(c_bool) function run_all_suites() bind(C)
    call run_suite("mpif_h")
    call run_suite("mpi")
    call run_suite("mpi_f08")
    call run_suite("mixed")
    run_all_suites = failures == 0
  end function

end module
