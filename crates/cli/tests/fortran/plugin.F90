! A library that uses the sentinels. It returns the number of the first check that fails, or 0.
integer function use_sentinels() bind(C)
#if defined(F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if defined(MODULE)
  use mpi
#else
  include 'mpif.h'
#endif
#define HANDLE(kind) integer
#endif
  interface
    integer function is_ignored(status, statuses) bind(C)
      type(*) :: status, statuses
!GCC$ ATTRIBUTES NO_ARG_CHECK :: status, statuses
!DIR$ IGNORE_TKR status, statuses
    end function
  end interface
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Comm) :: graph
  integer, volatile :: number
  integer :: rank, none(1), degrees(2), error
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: is_weighted

  use_sentinels = 1
  number = 21
  call MPI_Allreduce(MPI_IN_PLACE, number, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (number /= 42) return

  use_sentinels = 2
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Get_address(number, address(1), error)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, error)
  call MPI_Type_commit(absolute, error)
  number = rank
  call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, error)
  if (number /= 1) return

  use_sentinels = 3
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, error)
  call MPI_Dist_graph_neighbors_count(graph, degrees(1), degrees(2), is_weighted, error)
  if (is_weighted) return

  use_sentinels = merge(0, 4, is_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE) /= 0)
end function
