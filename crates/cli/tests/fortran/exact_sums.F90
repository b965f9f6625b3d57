! Sums the terms of ../c/exact_sums.c, and prints the bits.
program exact_sums
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer, parameter :: n = 40000
  double precision :: terms(0:n - 1), total, again
  integer :: rank, ranks, i, first, power, own, ierror

  do i = 0, n - 1
    first = mod(i, n / 2)
    power = mod(first * 31, 2001) - 1000
    terms(i) = scale((mod(first * 7919, 100003) - 50001) / 3d0, power)
    if (i /= first .and. power > -950) terms(i) = -terms(i)
  end do
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  own = size(terms(rank::ranks))
  call MPIX_Exact_sum(terms(rank::ranks), own, MPI_DOUBLE_PRECISION, total, MPI_COMM_WORLD, ierror)
#if defined(F08)
  call MPIX_Exact_sum(terms(rank::ranks), int(own, MPI_COUNT_KIND), MPI_REAL8, sum=again, comm=MPI_COMM_WORLD)
#else
  call MPIX_Exact_sum(terms(rank::ranks), own, MPI_REAL8, again, MPI_COMM_WORLD, ierror)
#endif
  if (again /= total) error stop 'the two sums differ'
  print '(z16)', transfer(total, 0_8)
  call MPI_Finalize(ierror)
end program
