! Every way to complete a request. The receives lie among null requests, so that an index that is
! off by one names the wrong one.

  ! Makes request 2 n the receive of matrix n, with tag n, and sends the peer its two.
  subroutine post_both_rows(requests)
    HANDLE(MPI_Request), intent(out) :: requests(5)
    integer :: n

    requests = MPI_REQUEST_NULL
    do n = 1, matrices
      call MPI_Irecv(received(:, :, n), 1, row, peer, n, world, requests(2 * n), error)
      call handled("Irecv")
    end do
    do n = matrices, 1, -1
      call MPI_Send(sent(:, :, n), 1, row, peer, n, world, error)
      call handled("Send")
    end do
  end subroutine

  ! The data must be there as soon as a call has reported its request.
  subroutine check_reported(index, status, what)
    integer, intent(in) :: index
    ONE_STATUS(status)
    character(*), intent(in) :: what

    call check(index == 2 .or. index == 4, what // "'s index")
    if (index /= 2 .and. index /= 4) return
    call check_status(status, index / 2, what)
    call check(holds_row(received(:, :, index / 2), peer, index / 2), what)
  end subroutine

  subroutine check_completed(requests, what)
    HANDLE(MPI_Request), intent(in) :: requests(:)
    character(*), intent(in) :: what
    integer :: n

    call check(all([(requests(n) == MPI_REQUEST_NULL, n=1, size(requests))]), what // "'s requests")
    call check_received(what, [peer, peer], [1, 2])
  end subroutine

  subroutine complete_one()
    character(*), parameter :: forms(*) = [character(18) :: "Wait", "Test", "Request_get_status"]
    HANDLE(MPI_Request) :: requests(5)
    ONE_STATUS(status)
    integer :: form, index
    logical :: done

    do form = 1, size(forms)
      call post_both_rows(requests)
      do index = 2, 4, 2
        done = .false.
        do while (.not. done)
          select case (forms(form))
          case ("Wait")
            call MPI_Wait(requests(index), status, error)
            done = .true.
          case ("Test")
            call MPI_Test(requests(index), done, status, error)
          case ("Request_get_status")
            call MPI_Request_get_status(requests(index), done, status, error)
          end select
        end do
        call check_reported(index, status, trim(forms(form)))
        if (forms(form) == "Request_get_status") call MPI_Wait(requests(index), status, error)
      end do
      call check_completed(requests, trim(forms(form)))
    end do
  end subroutine

  ! Calls one of the forms that report indices. Once no request is left, `count` is MPI_UNDEFINED.
  subroutine report(form, requests, count, indices, statuses)
    character(*), intent(in) :: form
    HANDLE(MPI_Request), intent(inout) :: requests(5)
    integer, intent(out) :: count, indices(5)
    STATUSES(statuses, 5)
    logical :: done

    select case (form)
    case ("Waitany")
      call MPI_Waitany(5, requests, indices(1), STATUS_AT(statuses, 1), error)
      count = 1
    case ("Testany")
      call MPI_Testany(5, requests, indices(1), done, STATUS_AT(statuses, 1), error)
      count = merge(1, 0, done)
    case ("Waitsome")
      call MPI_Waitsome(5, requests, count, indices, statuses, error)
    case ("Testsome")
      call MPI_Testsome(5, requests, count, indices, statuses, error)
    end select
    if (count == 1 .and. indices(1) == MPI_UNDEFINED) count = MPI_UNDEFINED
  end subroutine

  subroutine complete_any_or_some()
    character(*), parameter :: forms(*) = &
      [character(8) :: "Waitany", "Testany", "Waitsome", "Testsome"]
    HANDLE(MPI_Request) :: requests(5)
    STATUSES(statuses, 5)
    integer :: form, count, indices(5), reported, n

    do form = 1, size(forms)
      call post_both_rows(requests)
      reported = 0
      do while (reported < matrices)
        call report(forms(form), requests, count, indices, statuses)
        if (count == MPI_UNDEFINED) exit
        do n = 1, count
          call check_reported(indices(n), STATUS_AT(statuses, n), trim(forms(form)))
        end do
        reported = reported + count
      end do
      call report(forms(form), requests, count, indices, statuses)
      call check(reported == matrices .and. count == MPI_UNDEFINED, trim(forms(form)) // "'s count")
      call check_completed(requests, trim(forms(form)))
    end do
  end subroutine

  subroutine complete_all()
    HANDLE(MPI_Request) :: requests(5)
    STATUSES(statuses, 5)
    logical :: done

    call post_both_rows(requests)
    call MPI_Waitall(5, requests, statuses, error)
    call check_reported(2, STATUS_AT(statuses, 2), "Waitall")
    call check_reported(4, STATUS_AT(statuses, 4), "Waitall")
    call check_completed(requests, "Waitall")

    call post_both_rows(requests)
    done = .false.
    do while (.not. done)
      call MPI_Testall(5, requests, done, statuses, error)
    end do
    call check_reported(2, STATUS_AT(statuses, 2), "Testall")
    call check_reported(4, STATUS_AT(statuses, 4), "Testall")
    call check_completed(requests, "Testall")
  end subroutine

  ! The interposer needs each status for the length of its message, even if the program does not.
  subroutine ignored_statuses()
    character(*), parameter :: forms(*) = [character(8) :: "Wait", "Test", "Waitany", "Testany", &
                                           "Waitsome", "Testsome", "Waitall", "Testall"]
    HANDLE(MPI_Request) :: requests(5)
    integer :: form, next, count, indices(5)
    logical :: done

    do form = 1, size(forms)
      call post_both_rows(requests)
      do while (requests(2) /= MPI_REQUEST_NULL .or. requests(4) /= MPI_REQUEST_NULL)
        next = merge(4, 2, requests(2) == MPI_REQUEST_NULL)
        select case (forms(form))
        case ("Wait")
          call MPI_Wait(requests(next), MPI_STATUS_IGNORE, error)
        case ("Test")
          call MPI_Test(requests(next), done, MPI_STATUS_IGNORE, error)
        case ("Waitany")
          call MPI_Waitany(5, requests, indices(1), MPI_STATUS_IGNORE, error)
        case ("Testany")
          call MPI_Testany(5, requests, indices(1), done, MPI_STATUS_IGNORE, error)
        case ("Waitsome")
          call MPI_Waitsome(5, requests, count, indices, MPI_STATUSES_IGNORE, error)
        case ("Testsome")
          call MPI_Testsome(5, requests, count, indices, MPI_STATUSES_IGNORE, error)
        case ("Waitall")
          call MPI_Waitall(5, requests, MPI_STATUSES_IGNORE, error)
        case ("Testall")
          call MPI_Testall(5, requests, done, MPI_STATUSES_IGNORE, error)
        end select
      end do
      call check_completed(requests, trim(forms(form)))
    end do
  end subroutine

  subroutine start_all()
    HANDLE(MPI_Request) :: requests(2)
    integer :: repeat

    call MPI_Recv_init(received, 2, row, peer, 0, world, requests(1), error)
    call handled("Recv_init")
    call MPI_Ssend_init(sent, 2, row, peer, 0, world, requests(2), error)
    call handled("Ssend_init")
    do repeat = 1, 3
      call MPI_Startall(2, requests, error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
      call check_received("Startall", [peer, peer], [1, 2])
    end do
    call MPI_Request_free(requests(1), error)
    call MPI_Request_free(requests(2), error)
  end subroutine

  subroutine cancelled_receive()
    integer, parameter :: unsent_tag = 99
    HANDLE(MPI_Request) :: request
    ONE_STATUS(status)
    logical :: cancelled

    call MPI_Irecv(received, 1, row, peer, unsent_tag, world, request, error)
    call MPI_Cancel(request, error)
    call MPI_Wait(request, status, error)
    call MPI_Test_cancelled(status, cancelled, error)
    call check(cancelled, "Cancel")
    call check_call("Irecv", nothing, nothing)
  end subroutine
