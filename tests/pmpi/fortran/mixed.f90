! The cases in which a request passes through several bindings, in every combination of them.
module mixed
  use harness
  use mpi_f08
  use with_mpi, only: mpi_steps => own_steps
  use with_mpi_f08, only: mpi_f08_steps => own_steps
  use with_mpif_h, only: mpif_h_steps => own_steps
  implicit none
  private
  public :: run_cases

  integer, parameter :: bindings = 4
  logical(c_bool), parameter :: once = .false., persistent = .true.

contains

  subroutine run_cases()
    call run("mixed", "nonblocking_requests", nonblocking_requests)
    call run("mixed", "persistent_requests", persistent_requests)
    call run("mixed", "freed_receives", freed_receives)
    call run("mixed", "freed_sends", freed_sends)
  end subroutine

  ! Chooses a binding for each role. Combinations count from 0 up to bindings**size(roles).
  subroutine cast(combination, roles, description)
    integer, intent(in) :: combination
    type(steps), intent(out) :: roles(:)
    character(:), allocatable, intent(out) :: description
    type(steps) :: choices(0:bindings - 1)
    integer :: n

    choices = [c_steps(), mpif_h_steps(), mpi_steps(), mpi_f08_steps()]
    description = "the steps by"
    do n = 1, size(roles)
      roles(n) = choices(mod(combination / bindings**(n - 1), bindings))
      description = description // " " // trim(roles(n)%name)
    end do
  end subroutine

  subroutine nonblocking_requests()
    type(steps) :: roles(3)
    character(:), allocatable :: description
    integer :: combination, row, receive, send

    do combination = 0, bindings**size(roles) - 1
      call cast(combination, roles, description)
      associate (maker => roles(1), poster => roles(2), waiter => roles(3))
        call maker%make_row(row)
        call poster%post_receive(once, received, row, receive)
        call poster%post_send(once, sent, row, send)
        call waiter%free_row(row)
        call waiter%wait(receive)
        call waiter%wait(send)
      end associate
      call check(all([receive, send] == MPI_REQUEST_NULL%MPI_VAL), description)
      call check_received(description, [peer], [1])
    end do
  end subroutine

  subroutine persistent_requests()
    type(steps) :: roles(4)
    character(:), allocatable :: description
    integer :: combination, row, receive, send, repeat

    do combination = 0, bindings**size(roles) - 1
      call cast(combination, roles, description)
      associate (maker => roles(1), poster => roles(2), starter => roles(3), waiter => roles(4))
        call maker%make_row(row)
        call poster%post_receive(persistent, received, row, receive)
        call poster%post_send(persistent, sent, row, send)
        call starter%free_row(row)
        do repeat = 1, 2
          call starter%start(receive)
          call starter%start(send)
          call waiter%wait(receive)
          call waiter%wait(send)
          call check_received(description, [peer], [1])
        end do
        call maker%free(receive)
        call maker%free(send)
      end associate
    end do
  end subroutine

  ! Only a reduction tells the receiver that its message has come: the first lets the sender go, and
  ! the second follows the send. No later call may write the buffer again.
  subroutine freed_receives()
    type(steps) :: roles(3)
    character(:), allocatable :: description
    integer :: combination, row, request

    do combination = 0, bindings**size(roles) - 1
      call cast(combination, roles, description)
      associate (maker => roles(1), poster => roles(2), freer => roles(3))
        if (rank == 0) then
          call maker%make_row(row)
          call poster%post_receive(once, received, row, request)
          call freer%free(request)
          call freer%free_row(row)
        end if
      end associate
      call reduce()
      if (rank == 1) call MPI_Ssend([sent(1, :, 1)], columns, MPI_INTEGER, peer, 0, MPI_COMM_WORLD)
      call reduce()
      if (rank == 0) call check_received(description, [peer], [1])
      if (rank == 1) call prepare()
      call MPI_Barrier(MPI_COMM_WORLD)
      call check_received(description, nothing, nothing)
    end do
  end subroutine

  subroutine freed_sends()
    type(steps) :: roles(3)
    character(:), allocatable :: description
    integer :: combination, row, receive, send

    do combination = 0, bindings**size(roles) - 1
      call cast(combination, roles, description)
      associate (maker => roles(1), poster => roles(2), freer => roles(3))
        call maker%make_row(row)
        call poster%post_send(once, sent, row, send)
        call freer%free(send)
        call poster%post_receive(once, received, row, receive)
        call freer%free_row(row)
        call poster%wait(receive)
      end associate
      call reduce()
      call check_received(description, [peer], [1])
    end do
  end subroutine

  subroutine reduce()
    integer :: total

    call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end subroutine

end module
