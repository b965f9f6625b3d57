! For -fdefault-integer-8. With RANK or FLAG defined as 8, it passes a plain INTEGER or LOGICAL.
#if !defined(RANK)
#define RANK 4
#endif
#if !defined(FLAG)
#define FLAG 4
#endif
program wide
#if defined(F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if defined(MODULE)
  use mpi
#endif
#define HANDLE(kind) integer(4)
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer(RANK) :: me
  logical(FLAG) :: is_started
  integer(4) :: e
  integer :: total
  HANDLE(MPI_Comm) :: ring

  call MPI_Init(e)
  call MPI_Initialized(is_started, e)
#if defined(MPIF_H)
  call MPI_Cart_create(MPI_COMM_WORLD, 1_4, [2_4], [.true._4], .false., ring, e)
#else
  call MPI_Cart_create(MPI_COMM_WORLD, 1_4, [2_4], [.true._4], .false._4, ring, e)
#endif
  call MPI_Comm_rank(ring, me, e)
  total = 2**40 + me
  call MPI_Allreduce(MPI_IN_PLACE, total, 1_4, MPI_INTEGER8, MPI_SUM, ring, e)
  call MPI_Finalize(e)
  if (is_started .and. total == 2**41 + 1 .and. me == 0) print '(a)', 'ok'
end program
