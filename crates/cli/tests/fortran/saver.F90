! Counts its runs in a checkpoint, and leaves a message for the next.
program saver
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer, volatile :: runs(2)
  integer :: rank, got, ierror
  integer(MPI_ADDRESS_KIND) :: bytes
  logical :: is_restart, is_saved

  runs = 0
  got = 0
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPIX_Checkpoint_open('state  ', is_restart, ierror)
  call MPIX_Checkpoint_register('runs', runs, 8_MPI_ADDRESS_KIND, ierror)
  if (is_restart) then
    call MPIX_Checkpoint_size('runs', bytes, ierror)
    if (bytes /= 8) error stop 'wrong size'
    call MPIX_Checkpoint_restore(ierror)
    call MPI_Recv(got, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
  end if
  runs = runs + [1, 10]
  call MPI_Send(runs(2), 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, ierror)
  call MPIX_Checkpoint_save(is_saved, ierror)
  if (rank == 0) print '(l1, l2, 2i3)', is_restart, is_saved, runs(1), got
  call MPI_Finalize(ierror)
end program
