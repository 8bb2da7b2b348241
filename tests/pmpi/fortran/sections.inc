! Array sections as buffers. Where MPI_SUBARRAYS_SUPPORTED, the binding makes a datatype for a
! strided section and frees it as the call returns. Elsewhere the compiler passes a copy that lasts
! only as long as the call, so the call must be a blocking one.

  ! They are too long for MPI to send eagerly.
  subroutine contiguous_sections()
    integer, parameter :: length = 20000
    integer, allocatable, asynchronous :: planes(:, :, :), expected(:, :, :)
    HANDLE(MPI_Datatype) :: long_row
    HANDLE(MPI_Request) :: requests(2)
    integer :: i

    call MPI_Type_vector(length, 1, rows, MPI_INTEGER, long_row, error)
    call MPI_Type_commit(long_row, error)
    allocate (planes(rows, length, 4), source=untouched)
    planes(1, :, 2) = [(2 * i + rank, i=1, length)]
    allocate (expected, source=planes)
    expected(1, :, 3) = [(2 * i + peer, i=1, length)]
    expected(1, :, 4) = expected(1, :, 2)

    call MPI_Sendrecv(planes(:, :, 2), 1, long_row, peer, 0, planes(:, :, 3), 1, long_row, peer, &
                      0, world, MPI_STATUS_IGNORE, error)
    call handled("Sendrecv")
    call MPI_Irecv(planes(:, :, 4), 1, long_row, peer, 0, world, requests(1), error)
    call handled("Irecv")
    call MPI_Isend(planes(:, :, 3), 1, long_row, peer, 0, world, requests(2), error)
    call handled("Isend")
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call check(all(planes == expected), "the planes")
    call MPI_Type_free(long_row, error)
  end subroutine

  ! Both sides take the matrices backwards. Forwards, MPICH mistakes the second dimension for dense.
  subroutine strided_sections()
    HANDLE(MPI_Request) :: requests(2)

    call MPI_Sendrecv(sent(1, :, 2:1:-1), 2 * columns, MPI_INTEGER, peer, 0, &
                      received(1, :, 2:1:-1), 2 * columns, MPI_INTEGER, peer, 0, &
                      world, MPI_STATUS_IGNORE, error)
    if (MPI_SUBARRAYS_SUPPORTED) call handled("Sendrecv")
    call check_received("Sendrecv", [peer, peer], [1, 2])

    if (rank == 0) received(1, :, 1) = sent(1, :, 1)
    call MPI_Bcast(received(1, :, 1), columns, MPI_INTEGER, 0, world, error)
    if (MPI_SUBARRAYS_SUPPORTED) call handled("Bcast")
    call check_received("Bcast", [0], [1])

    if (.not. MPI_SUBARRAYS_SUPPORTED) return
    call MPI_Irecv(received(1, :, 1), columns, MPI_INTEGER, peer, 0, world, requests(1), error)
    call MPI_Isend(sent(1, :, 2), columns, MPI_INTEGER, peer, 0, world, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call handled("Isend")
    call check_call("Irecv", [peer], [2])
  end subroutine

  ! MPICH takes a strided section only with a type that is as large as one of its elements. This one
  ! sends a complex number with its parts swapped.
  subroutine strided_sections_of_a_derived_type()
    complex, asynchronous :: from(2 * columns), to(rows, columns)
    complex :: expected(rows, columns)
    HANDLE(MPI_Datatype) :: swapped, in_order
    HANDLE(MPI_Request) :: requests(2)
    integer :: i

    call MPI_Type_indexed(2, [1, 1], [1, 0], MPI_REAL, swapped, error)
    call MPI_Type_commit(swapped, error)
    call MPI_Type_contiguous(2, MPI_REAL, in_order, error)
    call MPI_Type_commit(in_order, error)
    from = [(cmplx(i, rank), i=1, size(from))]
    expected = untouched
    expected(2, :) = [(cmplx(peer, i), i=1, size(from), 2)]

    to = untouched
    call MPI_Sendrecv(from(::2), columns, swapped, peer, 0, to(2, :), columns, in_order, peer, 0, &
                      world, MPI_STATUS_IGNORE, error)
    call handled("Sendrecv")
    call check(all(to == expected), "Sendrecv")

    if (MPI_SUBARRAYS_SUPPORTED) then
      to = untouched
      call MPI_Irecv(to(2, :), columns, swapped, peer, 0, world, requests(1), error)
      call handled("Irecv")
      call MPI_Isend(from(::2), columns, in_order, peer, 0, world, requests(2), error)
      call handled("Isend")
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
      call check(all(to == expected), "Irecv")
    end if
    call MPI_Type_free(swapped, error)
    call MPI_Type_free(in_order, error)
  end subroutine
