! Arrays of handles, and handles that callbacks get. In Open MPI's ABI each of them is converted.
#if defined(F08)
#define BINDING use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if defined(MPIF_H)
#define BINDING include 'mpif.h'
#else
#define BINDING use mpi
#endif
#define HANDLE(kind) integer
#endif

module handlers
  BINDING
  HANDLE(MPI_Comm) :: seen
contains
  subroutine remember(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    seen = comm
  end subroutine
end module

program handles
  use checks
  use handlers
  implicit none
  integer, parameter :: A = MPI_ADDRESS_KIND
  integer :: rank, e, bytes, lengths(3), i
  integer, volatile :: got(3)
  integer(A) :: places(2)
  HANDLE(MPI_Comm) :: ring
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Datatype) :: pair, types(3)
  HANDLE(MPI_Request) :: requests(40)

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)

  call MPI_Comm_create_errhandler(remember, handler, e)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
  call MPI_Send(rank, 1, MPI_INTEGER, 5, 0, MPI_COMM_SELF, e)
  call check(seen == MPI_COMM_SELF .and. e /= MPI_SUCCESS, 'an error handler')

  call MPI_Type_create_struct(2, [1, 1], [0_A, 8_A], [MPI_INTEGER, MPI_REAL8], pair, e)
  call MPI_Type_get_contents(pair, 3, 2, 2, lengths, places, types, e)
  call check(types(1) == MPI_INTEGER .and. types(2) == MPI_REAL8, 'the contents of a type')

  types = MPI_INTEGER
  call MPI_Alltoallw([(10 * rank + i, i=0, 2)], [1, 1, 1], [0, 4, 8], types, got, [1, 1, 1], [0, 4, 8], types, &
                     MPI_COMM_WORLD, e)
  call check(all(got == [0, 10, 20] + rank), 'a type for each rank')

  call MPI_Cart_create(MPI_COMM_WORLD, 1, [3], [.true.], .false., ring, e)
  call MPI_Neighbor_alltoallw([rank, rank], [1, 1], [0_A, 4_A], types, got, [1, 1], [0_A, 4_A], types, ring, e)
  call check(all(got(:2) == modulo(rank + [-1, 1], 3)), 'a type for each neighbour')

  do i = 1, size(requests)
    call MPI_Ibarrier(ring, requests(i), e)
  end do
  call MPI_Waitall(size(requests), requests, MPI_STATUSES_IGNORE, e)
  call check(all([(requests(i) == MPI_REQUEST_NULL, i=1, size(requests))]), 'many requests')

  call MPI_Sizeof([(1d0, 0d0)], bytes, e)
  call check(bytes == 16, 'the size of a kind')
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'
end program
