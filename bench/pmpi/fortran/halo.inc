! The body of a module that times the exchange, for either binding. HANDLE(kind) is a handle's type.
  use, intrinsic :: iso_fortran_env, only: error_unit, real64
  implicit none
  private
  public :: race

  integer, parameter :: neighbours = 26, rounds = 20, warm_up_exchanges = 128
  real(real64), parameter :: round_seconds = 1.5d-3, max_warm_up_seconds = 30d-3

  HANDLE(MPI_Comm) :: grid
  integer :: ranks_along(3), position(3), rank, error
  ! Directions n and 27 - n are opposite.
  integer :: direction(3, neighbours), peer(neighbours)

  integer :: edge
  logical :: types_anew
  HANDLE(MPI_Datatype) :: sent(neighbours), received(neighbours)
  real(real64), allocatable, asynchronous :: field(:, :, :)

contains

  subroutine race(name, cube_edge, anew)
    character(*), intent(in) :: name
    integer, intent(in) :: cube_edge
    logical, intent(in) :: anew
    real(real64) :: seconds(rounds)
    integer :: exchanges, n

    edge = cube_edge
    types_anew = anew
    call make_grid()
    allocate (field(0:edge + 1, 0:edge + 1, 0:edge + 1))
    call fill(field)
    if (.not. types_anew) call make_types()

    exchanges = max(nint(round_seconds / warm_up()), 1)
    call clear_ghost_cells()
    call MPI_Barrier(grid, error)
    do n = 1, rounds
      seconds(n) = time_exchange(exchanges)
    end do
    call check_cells(name)
    if (rank == 0) then
      print "(2a, 1x, i0, es12.4)", &
        ("round ", name, 8 * ((edge + 2)**3 - edge**3), seconds(n), n=1, rounds)
    end if

    if (.not. types_anew) call free_types()
    deallocate (field)
    call MPI_Comm_free(grid, error)
  end subroutine

  subroutine make_grid()
    integer :: ranks, n

    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    ranks_along = 0
    call MPI_Dims_create(ranks, 3, ranks_along, error)
    call MPI_Cart_create(MPI_COMM_WORLD, 3, ranks_along, spread(.true., 1, 3), .false., grid, error)
    call MPI_Comm_rank(grid, rank, error)
    call MPI_Cart_coords(grid, rank, 3, position, error)
    do n = 1, neighbours
      direction(:, n) = mod(merge(n - 1, n, n <= neighbours / 2) / [1, 3, 9], 3) - 1
      call MPI_Cart_rank(grid, position + direction(:, n), peer(n), error)
    end do
  end subroutine

  subroutine make_types()
    integer :: n, sizes(3), subsizes(3), starts(3)

    sizes = edge + 2
    do n = 1, neighbours
      subsizes = merge(edge, 1, direction(:, n) == 0)
      starts = merge(edge, 1, direction(:, n) == 1)
      call MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_FORTRAN, &
                                    MPI_DOUBLE_PRECISION, sent(n), error)
      call MPI_Type_commit(sent(n), error)
      starts = starts + direction(:, n)
      call MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_FORTRAN, &
                                    MPI_DOUBLE_PRECISION, received(n), error)
      call MPI_Type_commit(received(n), error)
    end do
  end subroutine

  subroutine free_types()
    integer :: n

    do n = 1, neighbours
      call MPI_Type_free(sent(n), error)
      call MPI_Type_free(received(n), error)
    end do
  end subroutine

  subroutine exchange()
    HANDLE(MPI_Request) :: requests(2 * neighbours)
    integer :: n

    if (types_anew) call make_types()
    do n = 1, neighbours
      call MPI_Irecv(field, 1, received(n), peer(n), neighbours + 1 - n, grid, requests(n), error)
    end do
    do n = 1, neighbours
      call MPI_Isend(field, 1, sent(n), peer(n), n, grid, requests(neighbours + n), error)
    end do
    call MPI_Waitall(size(requests), requests, MPI_STATUSES_IGNORE, error)
    if (types_anew) call free_types()
  end subroutine

  ! The slowest rank's mean time for one of so many exchanges.
  function time_exchange(exchanges) result(slowest)
    integer, intent(in) :: exchanges
    real(real64) :: slowest, start, seconds
    integer :: n

    start = MPI_Wtime()
    do n = 1, exchanges
      call exchange()
    end do
    seconds = (MPI_Wtime() - start) / exchanges
    call MPI_Allreduce(seconds, slowest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, grid, error)
  end function

  ! Gives the time of the fastest exchange, by which the rounds are sized.
  function warm_up() result(fastest)
    real(real64) :: fastest
    integer :: n

    fastest = time_exchange(1)
    do n = 1, warm_up_exchanges
      fastest = min(fastest, time_exchange(1))
      if (n * fastest > max_warm_up_seconds) exit
    end do
  end function

  ! Gives each cell, ghost cells too, its index in the whole grid.
  subroutine fill(cells)
    real(real64), intent(out) :: cells(0:, 0:, 0:)
    real(real64) :: offset(0:edge + 1, 3), stride
    integer :: axis, length, n, y, z

    stride = 1
    do axis = 1, 3
      length = ranks_along(axis) * edge
      offset(:, axis) = stride * modulo(position(axis) * edge + [(n, n=-1, edge)], length)
      stride = stride * length
    end do
    do z = 0, edge + 1
      do y = 0, edge + 1
        cells(:, y, z) = offset(:, 1) + offset(y, 2) + offset(z, 3)
      end do
    end do
  end subroutine

  subroutine clear_ghost_cells()
    field([0, edge + 1], :, :) = -1
    field(:, [0, edge + 1], :) = -1
    field(:, :, [0, edge + 1]) = -1
  end subroutine

  subroutine check_cells(name)
    character(*), intent(in) :: name
    real(real64), allocatable :: expected(:, :, :)
    integer :: wrong

    allocate (expected, mold=field)
    call fill(expected)
    wrong = count(field /= expected)
    if (wrong == 0) return
    write (error_unit, "(2a, i0, a, i0)") name, " left ", wrong, " wrong cells on rank ", rank
    call MPI_Abort(MPI_COMM_WORLD, 1, error)
  end subroutine
