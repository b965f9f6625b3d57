! Sections of device memory, with gaps, as buffers of mpi_f08. It runs on two ranks, and is linked with the driver.
program sections
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  implicit none
  interface
    integer(c_int) function cuInit(flags) bind(c, name='cuInit')
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function cuRetain(context, device) bind(c, name='cuDevicePrimaryCtxRetain')
      import
      type(c_ptr) :: context
      integer(c_int), value :: device
    end function
    integer(c_int) function cuSetCurrent(context) bind(c, name='cuCtxSetCurrent')
      import
      type(c_ptr), value :: context
    end function
    integer(c_int) function cuAlloc(address, bytes) bind(c, name='cuMemAlloc_v2')
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cuMemcpy(to, from, bytes) bind(c, name='cuMemcpy')
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end function
  end interface
  integer, parameter :: n = 30000
  integer(c_size_t), parameter :: bytes = 4 * 6 * n
  integer, pointer, asynchronous :: device(:, :)
  integer, target, save :: mine(6, n), theirs(6, n), got(6, n)
  integer :: rank, other, i
  type(c_ptr) :: context, address
  type(MPI_Request) :: requests(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  do i = 1, n
    mine(:, i) = 20 * i + 10 * rank + [1, 2, 3, 4, 5, 6]
  end do
  theirs = mine + 10 * (other - rank)
  call check(cuInit(0) == 0, 'cuInit')
  call check(cuRetain(context, 0) == 0, 'cuDevicePrimaryCtxRetain')
  call check(cuSetCurrent(context) == 0, 'cuCtxSetCurrent')
  call check(cuAlloc(address, bytes) == 0, 'cuMemAlloc')
  call check(cuMemcpy(address, c_loc(mine), bytes) == 0, 'cuMemcpy')
  call c_f_pointer(address, device, [6, n])

  call MPI_Sendrecv(device(1, :), n, MPI_INTEGER, other, 0, device(2, :), n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE)
  mine(2, :) = theirs(1, :)
  call compare('blocking')

  call MPI_Irecv(device(3:4, :7), 14, MPI_INTEGER, other, 1, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(device(6:5:-1, 1:13:2), 14, MPI_INTEGER, other, 1, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  mine(3:4, :7) = theirs(6:5:-1, 1:13:2)
  call compare('nonblocking')

  call MPI_Allreduce(device(5, :), device(6, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  mine(6, :) = mine(5, :) + theirs(5, :)
  call compare('reduction')

  call MPI_Iallreduce(MPI_IN_PLACE, device(1, :), n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  mine(1, :) = max(mine(1, :), theirs(1, :))
  call compare('in place')

  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
contains
  subroutine compare(what)
    character(*), intent(in) :: what
    call check(cuMemcpy(c_loc(got), address, bytes) == 0, 'cuMemcpy')
    call check(all(got == mine), what)
  end subroutine
end program
