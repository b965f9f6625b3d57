! The library's idea of kinds and logicals, against the compiler's own.
program kinds
  use checks
  use, intrinsic :: iso_fortran_env, only: real_kinds
#if defined(F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if defined(MODULE)
  use mpi
#endif
#define HANDLE(kind) integer
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer, parameter :: least = selected_real_kind(1), greatest = maxval(real_kinds)
  integer, parameter :: ranges(*) = [1, 4, 5, 37, 38, 307, 308, 4931]
  HANDLE(MPI_Datatype) :: datatype
  real(least) :: small
  complex(least) :: pair
  real(greatest) :: large
  logical :: flag, flags(2)
  integer :: e, p, r, chosen, bytes

  call MPI_Init(e)
  do p = 1, precision(large)
    do r = 1, size(ranges)
      chosen = selected_real_kind(p, ranges(r))
      call MPI_Type_create_f90_real(p, ranges(r), datatype, e)
      call MPI_Type_size(datatype, bytes, e)
      ! A kind's number is its size, but for bfloat16 and the x87's.
      call check(bytes == merge(2, merge(16, chosen, chosen == 10), chosen == 3), 'the size of a real')
    end do
  end do

  small = 1.5
  call MPI_Type_create_f90_real(precision(small), range(small), datatype, e)
  call MPI_Allreduce(MPI_IN_PLACE, small, 1, datatype, MPI_SUM, MPI_COMM_WORLD, e)
  pair = (1.5, -2)
  call PMPI_Type_create_f90_complex(precision(pair), MPI_UNDEFINED, datatype, e)
  call MPI_Allreduce(MPI_IN_PLACE, pair, 1, datatype, MPI_SUM, MPI_COMM_WORLD, e)
  large = 1 + epsilon(large)
  call MPI_Type_create_f90_real(precision(large), MPI_UNDEFINED, datatype, e)
  call MPI_Allreduce(MPI_IN_PLACE, large, 1, datatype, MPI_SUM, MPI_COMM_WORLD, e)
  call check(small == 3 .and. real(pair) == 3 .and. aimag(pair) == -4, 'sums of the least kind, on two ranks')
  call check(large == 2 + 2 * epsilon(large), 'a sum of the greatest')

  call MPI_Initialized(flag, e)
  flags = [.true., .false.]
  call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD, e)
  call check(all(transfer([flag, flags], [0]) == transfer([.true., .true., .false.], [0])), 'the bits of logicals')
  call MPI_Comm_rank(MPI_COMM_WORLD, r, e)
  call MPI_Finalize(e)
  if (r == 0) print '(a)', 'ok'
end program
