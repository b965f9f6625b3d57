! Array sections with gaps, as buffers of mpi_f08. It runs on two ranks.
program sections
  use checks
  use mpi_f08
  implicit none
  integer, asynchronous :: mine(6, 4), got(6, 4)
  integer :: theirs(6, 4), wanted(6, 4), rank, other, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  theirs = reshape([(100 * other + i, i=1, 24)], shape(theirs))
  call reset; call blocking
  call reset; call nonblocking
  call reset; call persistent
  call reset; call freed
  call reset; call collective
  call reset; call one_sided
  call reset; call refused
  call polymorphic
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
contains
  subroutine reset
    mine = reshape([(100 * rank + i, i=1, 24)], shape(mine))
    got = 0
    wanted = 0
  end subroutine

  subroutine blocking
    call MPI_Sendrecv(mine(5:1:-2, 2:3), 6_MPI_COUNT_KIND, MPI_INTEGER, other, 0, got(2:3, ::2), 4_MPI_COUNT_KIND, &
                      MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Recv(buf=got(2:3, :), count=8, datatype=MPI_INTEGER, source=other, tag=0, comm=MPI_COMM_WORLD, &
                  status=MPI_STATUS_IGNORE)
    wanted(2:3, :3) = reshape(theirs(5:1:-2, 2:3), [2, 3])
    call check(all(got == wanted), 'blocking')
  end subroutine

  subroutine nonblocking
    type(MPI_Request) :: requests(4)
    call MPI_Irecv(got(1, :), 4, MPI_INTEGER, other, 1, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(got(2, :), 3, MPI_INTEGER, other, 2, MPI_COMM_WORLD, requests(2))
    ! It is in the section, but beyond the count.
    got(2, 4) = -1
    call MPI_Isend(mine(6, :), 3, MPI_INTEGER, other, 2, MPI_COMM_WORLD, requests(3))
    call MPI_Issend(mine(5, :), 4, MPI_INTEGER, other, 1, MPI_COMM_WORLD, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    wanted(1, :) = theirs(5, :)
    wanted(2, :) = [theirs(6, :3), -1]
    call check(all(got == wanted) .and. all(requests == MPI_REQUEST_NULL), 'nonblocking')
  end subroutine

  subroutine persistent
    type(MPI_Request) :: requests(2)
    call MPI_Recv_init(got(3, :), 4, MPI_INTEGER, other, 3, MPI_COMM_WORLD, requests(1))
    call MPI_Send_init(mine(4, :), 4, MPI_INTEGER, other, 3, MPI_COMM_WORLD, requests(2))
    do i = 1, 3
      mine(4, :) = mine(4, :) + 1
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      wanted(3, :) = theirs(4, :) + i
      call check(all(got == wanted), 'persistent')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine freed
    type(MPI_Request) :: request
    call MPI_Issend(mine(1, :), 4, MPI_INTEGER, other, 4, MPI_COMM_WORLD, request)
    call MPI_Request_free(request)
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Recv(got(:4, 1), 4, MPI_INTEGER, other, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call check(all(got(:4, 1) == theirs(1, :)), 'a freed request')
    call MPI_Barrier(MPI_COMM_WORLD)
  end subroutine

  subroutine collective
    type(MPI_Request) :: request
    wanted = mine
    wanted(::5, :) = mine(::5, :) + theirs(::5, :)
    call MPI_Iallreduce(MPI_IN_PLACE, mine(::5, :), 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(mine == wanted), 'a reduction in place')
    call MPI_Allgatherv([rank + 1], 1, MPI_INTEGER, got(1, :), recvcounts=[1, 1], displs=[3, 1], &
                        recvtype=MPI_INTEGER, comm=MPI_COMM_WORLD)
    call check(all(got(1, :) == [0, 2, 0, 1]) .and. count(got /= 0) == 2, 'displacements')
  end subroutine

  subroutine one_sided
    type(MPI_Win) :: win
    call MPI_Win_create(mine, 96_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(got(2:4, 2:), 6, MPI_INTEGER, other, 6_MPI_ADDRESS_KIND, 6, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    wanted(2:4, 2:3) = reshape(theirs(:, 2), [3, 2])
    call check(all(got == wanted), 'one-sided')
    call MPI_Win_free(win)
  end subroutine

  subroutine refused
    type(MPI_Win) :: win
    integer :: code, class
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Win_create(mine(1, :), 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'a window with gaps')
  end subroutine

  ! This needs the types' tables, which the library has in place of an object file.
  subroutine polymorphic
    class(*), allocatable :: anything
    allocate (anything, source=MPI_COMM_SELF)
    call check(storage_size(anything) == 32, 'a polymorphic handle')
  end subroutine
end program
