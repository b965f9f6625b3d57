program greeting
    use mpi_f08
    implicit none
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length
    call MPI_Init()
    call MPI_Get_library_version(version, length)
    print '(a)', version(:length)
    call MPI_Finalize()
end program
