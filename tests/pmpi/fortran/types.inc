! Derived types that are made of Fortran's own basic types.

  ! A collective too, since there the interposer must rebuild the type's signature.
  subroutine exchange_rows_of(name, element, element_bits)
    character(*), intent(in) :: name
    HANDLE(MPI_Datatype), intent(in) :: element
    integer, intent(in) :: element_bits
    integer(int8), dimension(element_bits / 8, rows, columns, 0:1) :: from, to, expected
    HANDLE(MPI_Datatype) :: datatype
    integer :: i

    datatype = row_of(element, element_bits / 8)
    from = reshape([(int(mod(i, 101), int8), i=1, size(from))], shape(from))
    expected = untouched
    expected(:, 1, :, 0) = from(:, 1, :, rank)
    expected(:, 1, :, 1) = from(:, 1, :, rank) + 1_int8
    from = from + int(rank, int8)

    to = untouched
    call MPI_Alltoall(from, 1, datatype, to, 1, datatype, world, error)
    call handled("Alltoall")
    call check(all(to == expected), "Alltoall of " // name)

    to(:, :, :, peer) = untouched
    call MPI_Sendrecv(from(:, :, :, peer), 1, datatype, peer, 0, to(:, :, :, peer), 1, datatype, &
                      peer, 0, world, MPI_STATUS_IGNORE, error)
    call handled("Sendrecv")
    call check(all(to == expected), "Sendrecv of " // name)
    call MPI_Type_free(datatype, error)
  end subroutine

  subroutine basic_types()
    integer, parameter :: integer_kind = selected_int_kind(4), &
                          real_kind = selected_real_kind(12, 100), &
                          complex_kind = selected_real_kind(6)
    HANDLE(MPI_Datatype) :: by_kind

    call exchange_rows_of("REAL", MPI_REAL, storage_size(0.0))
    call exchange_rows_of("DOUBLE_PRECISION", MPI_DOUBLE_PRECISION, storage_size(0d0))
    call exchange_rows_of("COMPLEX", MPI_COMPLEX, storage_size((0.0, 0.0)))
    call exchange_rows_of("DOUBLE_COMPLEX", MPI_DOUBLE_COMPLEX, storage_size((0d0, 0d0)))
    call exchange_rows_of("LOGICAL", MPI_LOGICAL, storage_size(.true.))
    call exchange_rows_of("CHARACTER", MPI_CHARACTER, storage_size("a"))
    call exchange_rows_of("INTEGER1", MPI_INTEGER1, 8)
    call exchange_rows_of("INTEGER2", MPI_INTEGER2, 16)
    call exchange_rows_of("INTEGER8", MPI_INTEGER8, 64)
    call exchange_rows_of("REAL4", MPI_REAL4, 32)
    call exchange_rows_of("REAL8", MPI_REAL8, 64)
    call exchange_rows_of("COMPLEX16", MPI_COMPLEX16, 128)
    call exchange_rows_of("2INTEGER", MPI_2INTEGER, 2 * storage_size(0))
    call exchange_rows_of("2DOUBLE_PRECISION", MPI_2DOUBLE_PRECISION, 2 * storage_size(0d0))

    call MPI_Type_create_f90_integer(4, by_kind, error)
    call exchange_rows_of("an integer kind", by_kind, storage_size(0_integer_kind))
    call MPI_Type_create_f90_real(12, 100, by_kind, error)
    call exchange_rows_of("a real kind", by_kind, storage_size(0.0_real_kind))
    call MPI_Type_create_f90_complex(6, MPI_UNDEFINED, by_kind, error)
    call exchange_rows_of("a complex kind", by_kind, 2 * storage_size(0.0_complex_kind))
  end subroutine

  subroutine struct()
    type :: particle
      sequence
      real(real64) :: position(3)
      complex(real32) :: phase
      integer :: left_behind
      logical :: alive
      character(3) :: species
    end type
    type(particle), asynchronous :: from(5), to(5, 0:1)
    HANDLE(MPI_Datatype) :: members, datatype
    integer(MPI_ADDRESS_KIND) :: addresses(4)
    integer :: i, sender

    call MPI_Get_address(from(1)%position, addresses(1), error)
    call MPI_Get_address(from(1)%phase, addresses(2), error)
    call MPI_Get_address(from(1)%alive, addresses(3), error)
    call MPI_Get_address(from(1)%species, addresses(4), error)
    call MPI_Type_create_struct(4, [3, 1, 1, 3], addresses - addresses(1), &
                                [MPI_REAL8, MPI_COMPLEX, MPI_LOGICAL, MPI_CHARACTER], members, &
                                error)
    call MPI_Type_create_resized(members, 0_MPI_ADDRESS_KIND, &
                                 storage_size(from, MPI_ADDRESS_KIND) / 8, datatype, error)
    call MPI_Type_commit(datatype, error)
    from = [(particle_of(rank, i), i=1, size(from))]

    to = particle(0, 0, untouched, .false., "")
    call MPI_Allgather(from, size(from), datatype, to, size(from), datatype, world, error)
    call handled("Allgather")
    call check(all([((arrived(sender, i), i=1, size(from)), sender=0, 1)]), "Allgather")

    to = particle(0, 0, untouched, .false., "")
    call MPI_Sendrecv(from, size(from), datatype, peer, 0, to(:, peer), size(from), datatype, &
                      peer, 0, world, MPI_STATUS_IGNORE, error)
    call handled("Sendrecv")
    call check(all([(arrived(peer, i), i=1, size(from))]), "Sendrecv")
    call MPI_Type_free(members, error)
    call MPI_Type_free(datatype, error)

  contains

    type(particle) function particle_of(owner, n)
      integer, intent(in) :: owner, n

      particle_of = particle([owner, n, -n], cmplx(n, owner), n, mod(n + owner, 2) == 0, &
                             "He" // achar(48 + n))
    end function

    logical function arrived(owner, n)
      integer, intent(in) :: owner, n
      type(particle) :: expected

      expected = particle_of(owner, n)
      associate (actual => to(n, owner))
        arrived = all(actual%position == expected%position) .and. actual%phase == expected%phase &
                  .and. actual%left_behind == untouched .and. (actual%alive .eqv. expected%alive) &
                  .and. actual%species == expected%species
      end associate
    end function
  end subroutine
