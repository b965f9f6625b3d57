! mpifort runs this to see whether a compiler calls the library as gfortran does. It names what differs.
program conventions
  implicit none
  include 'mpif.h'
  integer, parameter :: k = MPI_INTEGER_KIND
  integer(k) :: info, error
  integer(MPI_ADDRESS_KIND) :: address
  logical(k) :: flag
  character(len=6) :: value

  print '(a)', 'started'
  flush (6)
  call MPI_Get_address(MPI_BOTTOM, address, error)
  if (address /= 0) then
    print '(a)', 'common'
    stop
  end if
  value = 'xxxxxx'
  call MPI_Info_create(info, error)
  call MPI_Info_set(info, 'key', 'text', error)
  call MPI_Info_get(info, 'key', 6_k, value, flag, error)
  if (value /= 'text') then
    print '(a)', 'strings'
  else if (transfer(flag, error) /= transfer(.true._k, error)) then
    print '(a)', 'logicals'
  else if (precision(MPI_Wtick()) /= 15) then
    print '(a)', 'doubles'
  else
    print '(a)', 'ok'
  end if
end program
