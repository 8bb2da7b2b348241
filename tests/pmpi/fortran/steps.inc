! The steps in a request's life, taken in this binding.

  type(steps) function own_steps()
    own_steps = steps(BINDING, make_row, free_row, post_receive, post_send, &
                      start_request, wait_request, free_request)
  end function

  subroutine make_row(handle) bind(C, name="")
    integer(c_int) :: handle
    HANDLE(MPI_Datatype) :: datatype

    datatype = row_of(MPI_INTEGER, storage_size(sent) / 8)
    handle = INTEGER_OF(datatype)
  end subroutine

  subroutine free_row(handle) bind(C, name="")
    integer(c_int) :: handle
    HANDLE(MPI_Datatype) :: datatype

    INTEGER_OF(datatype) = handle
    call MPI_Type_free(datatype, error)
    handle = INTEGER_OF(datatype)
  end subroutine

  subroutine post_receive(persistent, matrix, row_handle, handle) bind(C, name="")
    logical(c_bool), value :: persistent
    integer(c_int), asynchronous :: matrix(rows, columns)
    integer(c_int), value :: row_handle
    integer(c_int) :: handle
    HANDLE(MPI_Datatype) :: datatype
    HANDLE(MPI_Request) :: request

    INTEGER_OF(datatype) = row_handle
    if (persistent) then
      call MPI_Recv_init(matrix, 1, datatype, peer, 0, MPI_COMM_WORLD, request, error)
      call handled("Recv_init")
    else
      call MPI_Irecv(matrix, 1, datatype, peer, 0, MPI_COMM_WORLD, request, error)
      call handled("Irecv")
    end if
    handle = INTEGER_OF(request)
  end subroutine

  subroutine post_send(persistent, matrix, row_handle, handle) bind(C, name="")
    logical(c_bool), value :: persistent
    integer(c_int), asynchronous :: matrix(rows, columns)
    integer(c_int), value :: row_handle
    integer(c_int) :: handle
    HANDLE(MPI_Datatype) :: datatype
    HANDLE(MPI_Request) :: request

    INTEGER_OF(datatype) = row_handle
    if (persistent) then
      call MPI_Send_init(matrix, 1, datatype, peer, 0, MPI_COMM_WORLD, request, error)
      call handled("Send_init")
    else
      call MPI_Isend(matrix, 1, datatype, peer, 0, MPI_COMM_WORLD, request, error)
      call handled("Isend")
    end if
    handle = INTEGER_OF(request)
  end subroutine

  subroutine start_request(handle) bind(C, name="")
    integer(c_int) :: handle
    HANDLE(MPI_Request) :: request

    INTEGER_OF(request) = handle
    call MPI_Start(request, error)
    handle = INTEGER_OF(request)
  end subroutine

  subroutine wait_request(handle) bind(C, name="")
    integer(c_int) :: handle
    HANDLE(MPI_Request) :: request

    INTEGER_OF(request) = handle
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    handle = INTEGER_OF(request)
  end subroutine

  subroutine free_request(handle) bind(C, name="")
    integer(c_int) :: handle
    HANDLE(MPI_Request) :: request

    INTEGER_OF(request) = handle
    call MPI_Request_free(request, error)
    handle = INTEGER_OF(request)
  end subroutine
