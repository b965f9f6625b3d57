! One program in each of the three bindings. MPIF_H or F08 chooses, and the default is `use mpi`.
#if defined(F08)
#define BINDING use mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define FIELD(name, field) name%field
#else
#if defined(MPIF_H)
#define BINDING include 'mpif.h'
#else
#define BINDING use mpi
#endif
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define FIELD(name, field) name(field)
#endif

module callbacks
  BINDING
contains
#if defined(F08)
  subroutine multiply(from, into, count, datatype)
    use, intrinsic :: iso_c_binding
    type(c_ptr), value :: from, into
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(from, left, [count])
    call c_f_pointer(into, right, [count])
#else
  subroutine multiply(left, right, count, datatype)
    integer :: count, datatype, left(count), right(count)
#endif
    if (datatype == MPI_INTEGER) right = left * right
  end subroutine

  subroutine add_extra(comm, key, extra, old, new, keep, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: extra, old, new
    logical :: keep
    new = old + extra
    keep = .true.
    code = MPI_SUCCESS
  end subroutine
end module

program basics
  use checks
  use callbacks
  implicit none
  integer :: rank, ranks, e, length
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Get_library_version(version, length, e)
  call check(index(version(:length), 'Rankwire') > 0, 'another library')
  call messages
  call reductions
  call attributes
  call strings
  call files
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'
contains
  subroutine messages
    HANDLE(MPI_Request) :: requests(2)
    STATUS(status)
    real(8), volatile :: number
    character(5) :: word
    integer :: next, previous, which
    next = modulo(rank + 1, ranks)
    previous = modulo(rank - 1, ranks)
    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(number, 1, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, requests(2), e)
    call MPI_Send(rank + 0.5d0, 1, MPI_DOUBLE_PRECISION, next, 7, MPI_COMM_WORLD, e)
    call MPI_Waitany(2, requests, which, status, e)
    call check(which == 2 .and. number == previous + 0.5d0, 'indices count from 1')
    call check(FIELD(status, MPI_SOURCE) == previous .and. FIELD(status, MPI_TAG) == 7, 'status')
    call MPI_Sendrecv('hello', 5, MPI_CHARACTER, next, 0, word, 5, MPI_CHARACTER, previous, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call check(word == 'hello', 'buffers of another type')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Send(word, 5, MPI_CHARACTER, ranks, 0, MPI_COMM_WORLD, which)
    call MPI_Error_class(which, next, e)
    call check(next == MPI_ERR_RANK, 'errors come back')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, e)
  end subroutine

  subroutine reductions
    HANDLE(MPI_Op) :: op
    integer :: numbers(2), i
    numbers = [2, rank + 1]
    call MPI_Op_create(multiply, .true., op, e)
    call MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INTEGER, op, MPI_COMM_WORLD, e)
    call check(all(numbers == [2**ranks, product([(i, i=1, ranks)])]), 'an operation, in place')
    call MPI_Op_free(op, e)
    call check(op == MPI_OP_NULL, 'a freed handle')
  end subroutine

  subroutine attributes
    HANDLE(MPI_Comm) :: copy
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
    call check(found .and. value == huge(0), 'a predefined attribute')
    call MPI_Comm_create_keyval(add_extra, MPI_COMM_NULL_DELETE_FN, key, 5_MPI_ADDRESS_KIND, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_MPI_ADDRESS_KIND**40, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    call check(found .and. value == 2_MPI_ADDRESS_KIND**40 + 5, 'a copied attribute')
    call MPI_Comm_free(copy, e)
  end subroutine

  subroutine strings
    HANDLE(MPI_Info) :: info
    character(8) :: value
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, ' key  ', ' a b  ', e)
    value = 'xxxxxxxx'
    call MPI_Info_get(info, 'key', len(value), value, found, e)
    call check(found .and. value == 'a b', 'blanks')
    call MPI_Info_free(info, e)
  end subroutine

  subroutine files
    HANDLE(MPI_File) :: file
    integer(MPI_OFFSET_KIND) :: bytes
    call MPI_File_open(MPI_COMM_WORLD, 'data   ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_write_at_all(file, 4_MPI_OFFSET_KIND * rank, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    inquire (file='data', size=bytes)
    call check(file == MPI_FILE_NULL .and. bytes == 4 * ranks, 'a file')
  end subroutine
end program
