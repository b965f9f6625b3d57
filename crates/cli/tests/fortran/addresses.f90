! MPI 1's addresses of 32 bits, for variables that lie further apart than that.
program addresses
  implicit none
  include 'mpif.h'
  integer :: error

  call MPI_Init(error)
  call gather_far_apart()
  call gather_many()
  call MPI_Finalize(error)
  print '(a)', 'ok'
contains
  recursive subroutine gather_far_apart()
    integer, volatile :: on_stack
    integer, volatile, save :: static
    integer, volatile, allocatable :: on_heap(:)
    integer :: places(3), relative, absolute, received(3)

    allocate (on_heap(1000000))
    on_stack = 1
    static = 2
    on_heap(1) = 3
    call MPI_Address(on_stack, places(1), error)
    call MPI_Address(static, places(2), error)
    call MPI_Address(on_heap(1), places(3), error)
    call MPI_Type_struct(3, [1, 1, 1], places, [MPI_INTEGER, MPI_INTEGER, MPI_INTEGER], absolute, error)
    call MPI_Type_hindexed(3, [1, 1, 1], places - places(1), MPI_INTEGER, relative, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Type_commit(relative, error)

    call MPI_Gather(MPI_BOTTOM, 1, absolute, received, 3, MPI_INTEGER, 0, MPI_COMM_SELF, error)
    if (any(received /= [1, 2, 3])) error stop 'from MPI_BOTTOM'
    received = 0
    call MPI_Gather(on_stack, 1, relative, received, 3, MPI_INTEGER, 0, MPI_COMM_SELF, error)
    if (any(received /= [1, 2, 3])) error stop 'from the stack'
  end subroutine

  recursive subroutine gather_many()
    integer, parameter :: many = 50000
    integer, volatile :: on_stack
    integer, volatile, allocatable :: on_heap(:)
    integer, allocatable :: places(:), ones(:), received(:)
    integer :: base, relative, absolute, i

    allocate (on_heap(2 * many), places(many), ones(many), received(many))
    on_heap = [(i, i = 1, 2 * many)]
    ones = 1
    call MPI_Address(on_stack, base, error)
    do i = 1, many
      call MPI_Address(on_heap(2 * i), places(i), error)
    end do
    call MPI_Type_hindexed(many, ones, places, MPI_INTEGER, absolute, error)
    call MPI_Type_hindexed(many, ones, places - base, MPI_INTEGER, relative, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Type_commit(relative, error)

    call MPI_Gather(MPI_BOTTOM, 1, absolute, received, many, MPI_INTEGER, 0, MPI_COMM_SELF, error)
    if (any(received /= on_heap(2::2))) error stop 'many from MPI_BOTTOM'
    received = 0
    call MPI_Gather(on_stack, 1, relative, received, many, MPI_INTEGER, 0, MPI_COMM_SELF, error)
    if (any(received /= on_heap(2::2))) error stop 'many from the stack'
  end subroutine
end program
