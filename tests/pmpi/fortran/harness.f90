! What the cases share, whichever binding they use: their data, their checks, and the steps in a
! request's life. They run on two ranks.
module harness
  use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_int, c_null_char
  use, intrinsic :: iso_fortran_env, only: error_unit, output_unit
  implicit none

  ! Most cases move the first row of a matrix, so the other rows are gaps that must stay untouched.
  ! The same sizes are in steps.h.
  integer, parameter :: rows = 3, columns = 8, matrices = 2, untouched = -1
  integer, volatile, target :: sent(rows, columns, matrices), received(rows, columns, matrices)

  integer, parameter :: nothing(0) = 0

  integer :: rank, peer
  integer, protected :: failures = 0
  integer, private :: round = 0

  ! The steps as one binding takes them. A handle passes between bindings as an integer. A row is
  ! committed, and its messages go to or come from the peer, with tag 0.
  type :: steps
    character(8) :: name
    procedure(handle_step), pointer, nopass :: make_row, free_row
    procedure(post_step), pointer, nopass :: post_receive, post_send
    procedure(handle_step), pointer, nopass :: start, wait, free
  end type

  abstract interface
    subroutine handle_step(handle) bind(C)
      import
      integer(c_int) :: handle
    end subroutine

    subroutine post_step(persistent, matrix, row, request) bind(C)
      import
      logical(c_bool), value :: persistent
      integer(c_int), asynchronous :: matrix(rows, columns)
      integer(c_int), value :: row
      integer(c_int) :: request
    end subroutine

    subroutine test_case()
    end subroutine
  end interface

  procedure(handle_step), bind(C) :: c_make_row, c_free_row, c_start, c_wait, c_free
  procedure(post_step), bind(C) :: c_post_receive, c_post_send

contains

  type(steps) function c_steps()
    c_steps = steps("C", c_make_row, c_free_row, c_post_receive, c_post_send, c_start, c_wait, &
                    c_free)
  end function

  ! Prints the outcome as GoogleTest does, so that the scripts count it as a case.
  subroutine run(suite, name, body)
    character(*), intent(in) :: suite, name
    procedure(test_case) :: body
    integer :: earlier_failures

    earlier_failures = failures
    call prepare()
    call body()
    print "(6a)", "[ ", merge("      OK", " FAILED ", failures == earlier_failures), " ] ", &
      suite, ".", name
    flush (output_unit)
  end subroutine

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what

    if (condition) return
    failures = failures + 1
    write (error_unit, "(a, i0, 2a)") "rank ", rank, " is wrong in: ", what
  end subroutine

  logical function is_forced()
    character(2) :: setting

    call get_environment_variable("DTPACK_FORCE", setting)
    is_forced = setting == "1"
  end function

  ! Notes a call, named as in "Isend", that the interposer must have handled.
  subroutine handled(name)
    character(*), intent(in) :: name
    interface
      subroutine expect_handled(name) bind(C)
        import
        character(kind=c_char) :: name(*)
      end subroutine
    end interface

    call expect_handled(name // c_null_char)
  end subroutine

  ! Gives `sent` values that no earlier message had, and blanks `received`. Both ranks call it
  ! alike.
  subroutine prepare()
    integer :: n

    round = round + 1
    do n = 1, matrices
      sent(:, :, n) = sent_by(rank, n)
    end do
    received = untouched
  end subroutine

  ! Matrix `n` of `sent` on that rank.
  function sent_by(sender, n) result(matrix)
    integer, intent(in) :: sender, n
    integer :: matrix(rows, columns), i

    matrix = reshape([(10000 * round + 1000 * sender + 100 * n + i, i=1, size(matrix))], &
                     shape(matrix))
  end function

  ! Whether `matrix` has the first row of matrix `n` of the sender, and else only `untouched`.
  logical function holds_row(matrix, sender, n)
    integer, intent(in) :: matrix(:, :), sender, n
    integer :: expected(rows, columns)

    expected = sent_by(sender, n)
    expected(2:, :) = untouched
    holds_row = all(matrix == expected)
  end function

  ! Checks that matrix i of `received` holds the row of matrix `numbers(i)` of `senders(i)`, and
  ! that the other matrices are untouched. Then it prepares for the next transfer.
  subroutine check_received(what, senders, numbers)
    character(*), intent(in) :: what
    integer, intent(in) :: senders(:), numbers(:)
    integer :: i

    call check(all([(holds_row(received(:, :, i), senders(i), numbers(i)), i=1, size(senders))]) &
               .and. all(received(:, :, size(senders) + 1:) == untouched), what)
    call prepare()
  end subroutine

  ! The same, after a call that the interposer must have handled.
  subroutine check_call(name, senders, numbers)
    character(*), intent(in) :: name
    integer, intent(in) :: senders(:), numbers(:)

    call handled(name)
    call check_received(name, senders, numbers)
  end subroutine

end module
