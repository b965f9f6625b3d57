! What MPI 5.0 fixes for Fortran on the standard ABI. It has a part in C, and runs on one rank.
program standard
  use checks
  use mpi_f08
  implicit none
  interface
    subroutine greet(comm) bind(C)
      integer, value :: comm
    end subroutine
  end interface
  type(MPI_Comm) :: copy
  type(MPI_Info) :: info
  type(MPI_Status) :: status
  character(8) :: size, supported
  integer :: major, minor, got, fields(MPI_STATUS_SIZE)
  logical :: yes, no, is_set

  call MPI_Init()
  call MPI_Abi_get_version(major, minor)
  call check(major == 1 .and. MPI_COMM_WORLD%MPI_VAL == 257 .and. MPI_ANY_TAG == -2, 'the constants')
  call MPI_Abi_get_fortran_info(info)
  call MPI_Info_get(info, 'mpi_integer_size', len(size), size, yes)
  call MPI_Info_get(info, 'mpi_double_complex_supported', len(supported), supported, no)
  call check(yes .and. no .and. size == '4' .and. supported == 'true', 'the types are registered')
  call MPI_Info_free(info)
  call MPI_Abi_get_fortran_booleans(4, yes, no, is_set)
  call check(is_set .and. yes .and. .not. no, 'the logicals are registered')

  call MPI_Comm_dup(MPI_COMM_WORLD, copy)
  call greet(copy%MPI_VAL)
  call MPI_Recv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, status)
  call MPI_Status_f082f(status, fields)
  call check(got == copy%MPI_VAL .and. status%MPI_TAG == 7, 'a handle from C')
  call check(storage_size(status) == 256 .and. MPI_STATUS_SIZE == 8 .and. all(fields(:2) == [0, 7]), 'a status')
  call MPI_Comm_free(copy)
  call MPI_Finalize()
  print '(a)', 'ok'
end program
