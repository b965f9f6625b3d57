! mpifort runs this to see whether the library can read a compiler's array descriptors.
program descriptors
  implicit none
  include 'mpif.h'
  interface
    subroutine MPI_Pack_external_f08ts(datarep, inbuf, incount, datatype, outbuf, outsize, position, ierror)
      import
      character(len=*) :: datarep
      type(*) :: inbuf(..), outbuf(..)
      integer(MPI_INTEGER_KIND) :: incount, datatype
      integer(MPI_ADDRESS_KIND) :: outsize, position
      integer(MPI_INTEGER_KIND), optional :: ierror
    end subroutine
  end interface
  character :: letters(3, 3), packed(4)
  integer(MPI_ADDRESS_KIND) :: position

  print '(a)', 'started'
  flush (6)
  letters = reshape(['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i'], [3, 3])
  position = 0
  call MPI_Pack_external_f08ts('external32', letters(3:2:-1, ::2), 4_MPI_INTEGER_KIND, MPI_CHARACTER, &
                               packed, 4_MPI_ADDRESS_KIND, position)
  if (all(packed == ['c', 'b', 'i', 'h'])) print '(a)', 'ok'
end program
