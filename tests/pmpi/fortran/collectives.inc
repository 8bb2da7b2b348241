! Collectives, in which each matrix is one rank's block. The `v` and `w` calls take the blocks of
! the receiving side, or else of the root, in reverse.

  subroutine rooted_collectives()
    if (rank == 1) received(1, :, 1) = sent(1, :, 1)
    call MPI_Bcast(received, 1, row, 1, world, error)
    call check_call("Bcast", [1], [1])

    call MPI_Gather(sent, 1, row, received, 1, row, 1, world, error)
    if (rank == 0) call check_call("Gather", nothing, nothing)
    if (rank == 1) call check_call("Gather", [0, 1], [1, 1])

    call MPI_Gatherv(sent, 1, row, received, ones, reversed, row, 0, world, error)
    if (rank == 0) call check_call("Gatherv", [1, 0], [1, 1])
    if (rank == 1) call check_call("Gatherv", nothing, nothing)

    call MPI_Scatter(sent, 1, row, received, 1, row, 1, world, error)
    call check_call("Scatter", [1], [rank + 1])

    call MPI_Scatterv(sent, ones, reversed, row, received, 1, row, 0, world, error)
    call check_call("Scatterv", [0], [peer + 1])
  end subroutine

  subroutine all_to_all_collectives()
    call MPI_Allgather(sent, 1, row, received, 1, row, world, error)
    call check_call("Allgather", [0, 1], [1, 1])

    call MPI_Allgatherv(sent, 1, row, received, ones, reversed, row, world, error)
    call check_call("Allgatherv", [1, 0], [1, 1])

    call MPI_Alltoall(sent, 1, row, received, 1, row, world, error)
    call check_call("Alltoall", [0, 1], [rank, rank] + 1)

    call MPI_Alltoallv(sent, ones, ordered, row, received, ones, reversed, row, world, error)
    call check_call("Alltoallv", [1, 0], [rank, rank] + 1)

    call MPI_Alltoallw(sent, ones, ordered_bytes, both_rows, received, ones, reversed_bytes, &
                       both_rows, world, error)
    call check_call("Alltoallw", [1, 0], [rank, rank] + 1)
  end subroutine

  ! Like MPI_BOTTOM, Fortran's MPI_IN_PLACE is the address of a variable.
  subroutine in_place_collectives()
    integer :: total

    received(1, :, rank + 1) = sent(1, :, 1)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, 1, row, world, error)
    call check_call("Allgather", [0, 1], [1, 1])

    received(1, :, :) = sent(1, :, :)
    call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, 1, row, world, error)
    call check_call("Alltoall", [0, 1], [rank, rank] + 1)

    received(1, :, :) = sent(1, :, :)
    call MPI_Alltoallw(MPI_IN_PLACE, ones, ordered_bytes, both_rows, received, ones, &
                       ordered_bytes, both_rows, world, error)
    call check_call("Alltoallw", [0, 1], [rank, rank] + 1)

    if (rank == 0) then
      received(1, :, 1) = sent(1, :, 1)
      call MPI_Gather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, 1, row, 0, world, error)
      call check_call("Gather", [0, 1], [1, 1])
      call MPI_Scatter(sent, 1, row, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, 0, world, error)
      call check_call("Scatter", nothing, nothing)
    else
      call MPI_Gather(sent, 1, row, received, 0, MPI_DATATYPE_NULL, 0, world, error)
      call check_call("Gather", nothing, nothing)
      call MPI_Scatter(sent, 0, MPI_DATATYPE_NULL, received, 1, row, 0, world, error)
      call check_call("Scatter", [0], [2])
    end if

    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, world, error)
    call check(total == 3, "Allreduce")
  end subroutine

  ! A rank's neighbours are its peer and then itself.
  subroutine neighbour_collectives()
    integer(MPI_ADDRESS_KIND), save :: from(2) = [0, matrix_bytes], to(2) = [matrix_bytes, 0]
    HANDLE(MPI_Comm) :: graph
    HANDLE(MPI_Request) :: request

    call MPI_Dist_graph_create_adjacent(world, 2, [peer, rank], ones, 2, [peer, rank], ones, &
                                        MPI_INFO_NULL, .false., graph, error)

    call MPI_Neighbor_allgather(sent, 1, row, received, 1, row, graph, error)
    call check_call("Neighbor_allgather", [peer, rank], [1, 1])

    call MPI_Neighbor_allgatherv(sent, 1, row, received, ones, reversed, row, graph, error)
    call check_call("Neighbor_allgatherv", [rank, peer], [1, 1])

    call MPI_Neighbor_alltoall(sent, 1, row, received, 1, row, graph, error)
    call check_call("Neighbor_alltoall", [peer, rank], [1, 2])

    call MPI_Neighbor_alltoallv(sent, ones, ordered, row, received, ones, reversed, row, graph, &
                                error)
    call check_call("Neighbor_alltoallv", [rank, peer], [2, 1])

    call MPI_Neighbor_alltoallw(sent, ones, from, both_rows, received, ones, to, both_rows, &
                                graph, error)
    call check_call("Neighbor_alltoallw", [rank, peer], [2, 1])

    call MPI_Ineighbor_alltoall(sent, 1, row, received, 1, row, graph, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call check_call("Ineighbor_alltoall", [peer, rank], [1, 2])

    ! Open MPI's own bindings for this call corrupt the heap, in 4.1 and in 5.0.
    if (.not. mpi_is("Open MPI")) then
      call MPI_Ineighbor_alltoallw(sent, ones, from, both_rows, received, ones, to, both_rows, &
                                   graph, request, error)
      call MPI_Wait(request, MPI_STATUS_IGNORE, error)
      call check_call("Ineighbor_alltoallw", [rank, peer], [2, 1])
    end if
    call MPI_Comm_free(graph, error)
  end subroutine

  subroutine nonblocking_collectives()
    HANDLE(MPI_Request) :: request
    logical :: done

    if (rank == 0) received(1, :, 1) = sent(1, :, 1)
    call MPI_Ibcast(received, 1, row, 0, world, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call check_call("Ibcast", [0], [1])

    call MPI_Iallgatherv(sent, 1, row, received, ones, reversed, row, world, request, error)
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE, error)
    end do
    call check_call("Iallgatherv", [1, 0], [1, 1])

    ! Open MPI 4's binding frees its array of C's handles at once, and MPI crashes as it reads that
    ! on completion. The call is safe only where the interposer has handed MPI an array of its own.
    if (mpi_is("Open MPI v4")) then
      if (.not. is_forced()) return
    end if
    call MPI_Ialltoallw(sent, ones, ordered_bytes, both_rows, received, ones, reversed_bytes, &
                        both_rows, world, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call check_call("Ialltoallw", [1, 0], [rank, rank] + 1)
  end subroutine

#if defined(HAS_MPI_INIT) || defined(HAS_MPIX_INIT)
  subroutine persistent_collectives()
    HANDLE(MPI_Request) :: broadcast, all_to_all
    integer :: repeat

    call MPI_Bcast_init(received, 1, row, 0, world, MPI_INFO_NULL, broadcast, error)
    call handled("Bcast_init")
    call MPI_Alltoallw_init(sent, ones, ordered_bytes, both_rows, received, ones, reversed_bytes, &
                            both_rows, world, MPI_INFO_NULL, all_to_all, error)
    call handled("Alltoallw_init")
    do repeat = 1, 3
      if (rank == 0) received(1, :, 1) = sent(1, :, 1)
      call MPI_Start(broadcast, error)
      call MPI_Wait(broadcast, MPI_STATUS_IGNORE, error)
      call check_received("Bcast_init", [0], [1])

      call MPI_Start(all_to_all, error)
      call MPI_Wait(all_to_all, MPI_STATUS_IGNORE, error)
      call check_received("Alltoallw_init", [1, 0], [rank, rank] + 1)
    end do
    call MPI_Request_free(broadcast, error)
    call MPI_Request_free(all_to_all, error)
  end subroutine
#endif
