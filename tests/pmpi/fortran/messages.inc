! Blocking and matched messages, packing, and MPI_BOTTOM.

  subroutine check_status(status, tag, what)
    ONE_STATUS(status)
    integer, intent(in) :: tag
    character(*), intent(in) :: what
    integer :: count

    call MPI_Get_count(status, row, count, error)
    call check(FIELD(status, MPI_SOURCE) == peer .and. FIELD(status, MPI_TAG) == tag &
               .and. count == 1, what // "'s status")
  end subroutine

  subroutine blocking_messages()
    ONE_STATUS(status)

    if (rank == 0) then
      call MPI_Send(sent, 1, row, peer, 5, world, error)
      call handled("Send")
    end if
    call MPI_Recv(received, 1, row, MPI_ANY_SOURCE, MPI_ANY_TAG, world, status, error)
    if (rank == 1) then
      call MPI_Ssend(sent, 1, row, peer, 5, world, error)
      call handled("Ssend")
    end if
    call check_status(status, 5, "Recv")
    call check_call("Recv", [peer], [1])

    call MPI_Sendrecv(sent, 2, row, peer, 0, received, 2, row, peer, 0, world, MPI_STATUS_IGNORE, &
                      error)
    call check_call("Sendrecv", [peer, peer], [1, 2])

    received(1, :, 1) = sent(1, :, 1)
    call MPI_Sendrecv_replace(received, 1, row, peer, 6, peer, 6, world, status, error)
    call check_status(status, 6, "Sendrecv_replace")
    call check_call("Sendrecv_replace", [peer], [1])
  end subroutine

  subroutine short_message()
    ONE_STATUS(status)
    integer :: count, elements

    call MPI_Sendrecv([7, 8, 9], 3, MPI_INTEGER, peer, 0, received, 1, row, peer, 0, world, &
                      status, error)
    call handled("Sendrecv")
    call MPI_Get_count(status, row, count, error)
    call MPI_Get_elements(status, row, elements, error)
    call check(count == MPI_UNDEFINED .and. elements == 3, "the counts")
    call check(all(received(1, :3, 1) == [7, 8, 9]), "the elements that came")
    received(1, :3, 1) = untouched
    call check(all(received == untouched), "the elements that did not come")
  end subroutine

  subroutine matched_receives()
    HANDLE(MPI_Request) :: send, receive
    HANDLE(MPI_Message) :: message
    ONE_STATUS(status)

    call MPI_Issend(sent, 1, row, peer, 7, world, send, error)
    call handled("Issend")
    call MPI_Mprobe(peer, 7, world, message, MPI_STATUS_IGNORE, error)
    call MPI_Mrecv(received, 1, row, message, status, error)
    call MPI_Wait(send, MPI_STATUS_IGNORE, error)
    call check(message == MPI_MESSAGE_NULL, "Mrecv's message")
    call check_status(status, 7, "Mrecv")
    call check_call("Mrecv", [peer], [1])

    call MPI_Isend(sent, 1, row, peer, 8, world, send, error)
    call handled("Isend")
    call MPI_Mprobe(peer, 8, world, message, MPI_STATUS_IGNORE, error)
    call MPI_Imrecv(received, 1, row, message, receive, error)
    call MPI_Wait(receive, status, error)
    call MPI_Wait(send, MPI_STATUS_IGNORE, error)
    call check_status(status, 8, "Imrecv")
    call check_call("Imrecv", [peer], [1])
  end subroutine

  ! Each direction has plain integers on its other side, so that two faults cannot cancel out.
  subroutine pack_and_unpack()
    integer(int8) :: packed(256)
    integer :: plain(columns), length, position

    length = 0
    call MPI_Pack(sent(:, :, 2), 1, row, packed, size(packed), length, world, error)
    call handled("Pack")
    plain = sent(1, :, 1)
    call MPI_Pack(plain, columns, MPI_INTEGER, packed, size(packed), length, world, error)

    position = 0
    call MPI_Unpack(packed, length, position, plain, columns, MPI_INTEGER, world, error)
    call check(all(plain == sent(1, :, 2)), "Pack")
    call MPI_Unpack(packed, length, position, received, 1, row, world, error)
    call check(position == length, "Unpack's position")
    call check_call("Unpack", [rank], [1])
  end subroutine

  ! The first rows of both matrices, by their absolute addresses.
  function rows_at(first, second) result(datatype)
    integer, intent(in) :: first, second
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: addresses(2)

    call MPI_Get_address(first, addresses(1), error)
    call MPI_Get_address(second, addresses(2), error)
    call MPI_Type_create_struct(2, [1, 1], addresses, [row, row], datatype, error)
    call MPI_Type_commit(datatype, error)
  end function

  ! Fortran's MPI_BOTTOM is the address of a variable, which only the bindings know.
  subroutine bottom()
    HANDLE(MPI_Datatype) :: from, to
    HANDLE(MPI_Request) :: requests(2)

    from = rows_at(sent(1, 1, 2), sent(1, 1, 1))
    to = rows_at(received(1, 1, 1), received(1, 1, 2))

    call MPI_Sendrecv(MPI_BOTTOM, 1, from, peer, 0, MPI_BOTTOM, 1, to, peer, 0, world, &
                      MPI_STATUS_IGNORE, error)
    call check_call("Sendrecv", [peer, peer], [2, 1])

    call MPI_Irecv(MPI_BOTTOM, 1, to, peer, 0, world, requests(1), error)
    call MPI_Isend(MPI_BOTTOM, 1, from, peer, 0, world, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call handled("Isend")
    call check_call("Irecv", [peer, peer], [2, 1])

    call MPI_Bcast(MPI_BOTTOM, 1, merge(from, to, rank == 0), 0, world, error)
    if (rank == 0) call check_call("Bcast", nothing, nothing)
    if (rank == 1) call check_call("Bcast", [0, 0], [2, 1])

    call MPI_Type_free(from, error)
    call MPI_Type_free(to, error)
  end subroutine
