! Each rank owns a cube of a periodic grid, and fills its ghost cells from its 26 neighbours.
! It is a plain MPI program. The preloaded interposer packs those of its subarrays where it gains,
! or all of them with DTPACK_FORCE=1, and DTPACK_STATS=1 prints what it did.
!
!   mpifort -O2 halo.f90 -o halo
!   mpiexec -n 2 env LD_PRELOAD=/path/to/libdtpack_pmpi.so DTPACK_STATS=1 ./halo
program halo
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  implicit none

  integer, parameter :: edge = 48, neighbours = 26, steps = 50

  ! The cells from 1 to `edge` along each axis are the rank's own.
  real(real64), asynchronous :: field(0:edge + 1, 0:edge + 1, 0:edge + 1)
  type(MPI_Comm) :: grid
  type(MPI_Datatype) :: border(neighbours), ghosts(neighbours)
  integer :: neighbour(neighbours), ranks_along(3), position(3), ranks, rank, step, n

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  ranks_along = 0
  call MPI_Dims_create(ranks, 3, ranks_along)
  call MPI_Cart_create(MPI_COMM_WORLD, 3, ranks_along, [.true., .true., .true.], .true., grid)
  call MPI_Comm_rank(grid, rank)
  call MPI_Cart_coords(grid, rank, 3, position)
  call describe_neighbours()

  field = -1
  field(1:edge, 1:edge, 1:edge) = initial_values(1, edge)
  do step = 1, steps
    field(1:edge, 1:edge, 1:edge) = field(1:edge, 1:edge, 1:edge) + 1
    call exchange()
  end do
  if (any(field /= initial_values(0, edge + 1) + steps)) error stop "A ghost cell is wrong."
  print "(a, i0, a, i0, a)", "rank ", rank, " of ", ranks, " passed"

  do n = 1, neighbours
    call MPI_Type_free(border(n))
    call MPI_Type_free(ghosts(n))
  end do
  call MPI_Comm_free(grid)
  call MPI_Finalize()

contains

  ! In this order, neighbours n and 27 - n lie opposite each other.
  subroutine describe_neighbours()
    integer :: direction(3), sizes(3), starts(3), x, y, z, n

    n = 0
    do z = -1, 1
      do y = -1, 1
        do x = -1, 1
          direction = [x, y, z]
          if (all(direction == 0)) cycle
          n = n + 1
          call MPI_Cart_rank(grid, position + direction, neighbour(n))
          sizes = merge(edge, 1, direction == 0)
          starts = merge(edge, 1, direction == 1)
          border(n) = box(sizes, starts)
          ghosts(n) = box(sizes, starts + direction)
        end do
      end do
    end do
  end subroutine

  type(MPI_Datatype) function box(sizes, starts)
    integer, intent(in) :: sizes(3), starts(3)

    call MPI_Type_create_subarray(3, shape(field), sizes, starts, MPI_ORDER_FORTRAN, MPI_REAL8, box)
    call MPI_Type_commit(box)
  end function

  ! One rank may be several neighbours, so a message's tag is the direction in which it travels.
  subroutine exchange()
    type(MPI_Request) :: requests(2 * neighbours)
    integer :: n

    do n = 1, neighbours
      call MPI_Irecv(field, 1, ghosts(n), neighbour(n), neighbours + 1 - n, grid, requests(n))
    end do
    do n = 1, neighbours
      call MPI_Isend(field, 1, border(n), neighbour(n), n, grid, requests(neighbours + n))
    end do
    call MPI_Waitall(size(requests), requests, MPI_STATUSES_IGNORE)
  end subroutine

  ! Numbers the cells from `first` to `last` along each axis by their place in the whole grid.
  function initial_values(first, last) result(values)
    integer, intent(in) :: first, last
    real(real64) :: values(first:last, first:last, first:last)
    integer :: place(3), x, y, z

    do concurrent(x=first:last, y=first:last, z=first:last)
      place = modulo(position * edge + [x, y, z] - 1, ranks_along * edge)
      values(x, y, z) = sum(place * [1d2, 1d6, 1d10])
    end do
  end function

end program
