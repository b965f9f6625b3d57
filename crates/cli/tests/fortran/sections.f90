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
  call reset; call for_each_rank
  call reset; call derived_items
  call reset; call reduced_beside_a_receive
  call every_count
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

  subroutine for_each_rank
    call MPI_Alltoall(mine(2, 4:1:-1), 2, MPI_INTEGER, got(2:3, ::2), 2, MPI_INTEGER, MPI_COMM_WORLD)
    wanted(2:3, 1 + 2 * rank) = mine(2, [4, 3] - 2 * rank)
    wanted(2:3, 1 + 2 * other) = theirs(2, [4, 3] - 2 * rank)
    call check(all(got == wanted), 'blocks of one shape')
    call MPI_Allgather(mine(1, :), 3, MPI_INTEGER, got(5:6, :3), 3, MPI_INTEGER, MPI_COMM_WORLD)
    wanted(5:6, :3) = reshape([1, 7, 13, 101, 107, 113], [2, 3])
    call check(all(got == wanted), 'blocks that end within a run')
    call MPI_Scatter(mine(3, :), 2, MPI_INTEGER, got(1, ::3), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)
    wanted(1, ::3) = [3, 9] + 12 * rank
    call check(all(got == wanted), 'a scatter')
  end subroutine

  subroutine derived_items
    type(MPI_Datatype) :: item
    integer :: length
    ! The handles come round again, for items of another length.
    do i = 1, 1100
      length = 1 + mod(i, 3)
      call MPI_Type_contiguous(length, MPI_INTEGER, item)
      call MPI_Type_commit(item)
      got = 0
      call MPI_Sendrecv(mine(1:2, :), 2, item, other, 5, got, 24, MPI_INTEGER, other, 5, MPI_COMM_WORLD, &
                        MPI_STATUS_IGNORE)
      call MPI_Type_free(item)
      wanted = reshape(pack(theirs(1:2, :length), .true.), shape(wanted), [0])
      call check(all(got == wanted), 'derived items, which may straddle gaps')
    end do
  end subroutine

  ! The copy for the reduction must not undo the receive.
  subroutine reduced_beside_a_receive
    type(MPI_Request) :: request
    call MPI_Iallreduce(mine(1, :), got(1, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Sendrecv(rank + 1, 1, MPI_INTEGER, other, 6, got(1, 4), 1, MPI_INTEGER, other, 6, MPI_COMM_WORLD, &
                      MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    wanted(1, :) = [mine(1, :3) + theirs(1, :3), other + 1]
    call check(all(got == wanted), 'a reduction beside a receive')
  end subroutine

  ! These are more shapes than the library keeps, and each comes twice.
  subroutine every_count
    double precision :: block(3, 8, 6, 14), copy(3, 8, 6, 14), line(336), all_of_it(336)
    type(MPI_Status) :: status
    integer :: turn, n, received
    block = reshape([(i, i=1, size(block))], shape(block))
    all_of_it = pack(block(2:, 8:1:-2, 2:4, :), .true.)
    do turn = 0, 2 * size(line) - 1
      n = 1 + mod(turn, size(line))
      line = 0
      call MPI_Sendrecv(block(2:, 8:1:-2, 2:4, :), n, MPI_DOUBLE_PRECISION, other, 7, line, n, &
                        MPI_DOUBLE_PRECISION, other, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
      call check(all(line(:n) == all_of_it(:n)), 'the start of a section')
      copy = 0
      call MPI_Sendrecv(line, n, MPI_DOUBLE_PRECISION, other, 7, copy(2:, 8:1:-2, 2:4, :), size(line), &
                        MPI_DOUBLE_PRECISION, other, 7, MPI_COMM_WORLD, status)
      call MPI_Get_count(status, MPI_DOUBLE_PRECISION, received)
      call check(received == n .and. count(copy == block) == n .and. count(copy /= 0) == n, 'a short message')
      copy = 0
      call MPI_Allreduce(block(2:, 8:1:-2, 2:4, :), copy(2:, 8:1:-2, 2:4, :), n, MPI_DOUBLE_PRECISION, MPI_MAX, &
                         MPI_COMM_WORLD)
      call check(count(copy == block) == n .and. count(copy /= 0) == n, 'the start of a copy')
    end do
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
    type(MPI_Datatype) :: item
    integer :: code, class
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Win_create(mine(1, :), 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'a window with gaps')
    call MPI_Type_contiguous(1, MPI_INTEGER, item)
    do i = 1, 2
      call MPI_Send(mine(1, :), 4, item, other, 0, MPI_COMM_WORLD, code)
      call MPI_Error_class(code, class)
      call check(class == MPI_ERR_TYPE, 'an item that is not committed, or null')
      if (i == 1) call MPI_Type_free(item)
    end do
  end subroutine

  ! This needs the types' tables, which the library has in place of an object file.
  subroutine polymorphic
    class(*), allocatable :: anything
    allocate (anything, source=MPI_COMM_SELF)
    call check(storage_size(anything) == 32, 'a polymorphic handle')
  end subroutine
end program
