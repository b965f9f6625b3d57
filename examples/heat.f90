! Heat spreads over a square plate from a heater on its left edge. Each rank has one tile of the plate,
! and trades the tile's edges with its neighbours at each step. The result is the picture heat.ppm.
!
!     rankwire run -n 4 examples/heat.f90
program heat
  use mpi_f08
  implicit none
  integer, parameter :: side = 240, steps = 5000
  type(MPI_Comm) :: grid
  integer :: ranks, rank, tiles(2), place(2), first(2), last(2), left, right, up, down, step, y
  ! The tile, within a halo of its neighbours' cells.
  real, allocatable, asynchronous :: t(:, :)

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  tiles = 0
  call MPI_Dims_create(ranks, 2, tiles)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, [.false., .false.], .true., grid)
  call MPI_Comm_rank(grid, rank)
  call MPI_Cart_coords(grid, rank, 2, place)
  ! At the plate's edge the neighbour is MPI_PROC_NULL, and the halo keeps its first values.
  call MPI_Cart_shift(grid, 0, 1, left, right)
  call MPI_Cart_shift(grid, 1, 1, up, down)
  first = side * place / tiles + 1
  last = side * (place + 1) / tiles

  associate (x1 => first(1), x2 => last(1), y1 => first(2), y2 => last(2))
    allocate (t(x1 - 1:x2 + 1, y1 - 1:y2 + 1), source=0.0)
    do y = max(y1, side / 4), min(y2, 3 * side / 4)
      if (left == MPI_PROC_NULL) t(0, y) = 1
    end do
    do step = 1, steps
      call trade_edges(x1, x2, y1, y2)
      t(x1:x2, y1:y2) = ((t(:x2 - 1, y1:y2) + t(x1 + 1:, y1:y2)) + (t(x1:x2, :y2 - 1) + t(x1:x2, y1 + 1:))) / 4
    end do
    call paint(t(x1:x2, y1:y2))
  end associate
  if (rank == 0) print '(a, i0, a, i0, a)', 'wrote heat.ppm (', tiles(1), ' by ', tiles(2), ' tiles)'
  call MPI_Finalize()
contains
  ! The left and right edges have gaps in memory. With mpi_f08 they are buffers all the same.
  subroutine trade_edges(x1, x2, y1, y2)
    integer, intent(in) :: x1, x2, y1, y2
    type(MPI_Request) :: requests(8)
    associate (width => x2 - x1 + 1, height => y2 - y1 + 1)
      call MPI_Irecv(t(x1 - 1, y1:y2), height, MPI_REAL, left, 0, grid, requests(1))
      call MPI_Irecv(t(x2 + 1, y1:y2), height, MPI_REAL, right, 0, grid, requests(2))
      call MPI_Irecv(t(x1:x2, y1 - 1), width, MPI_REAL, up, 0, grid, requests(3))
      call MPI_Irecv(t(x1:x2, y2 + 1), width, MPI_REAL, down, 0, grid, requests(4))
      call MPI_Isend(t(x1, y1:y2), height, MPI_REAL, left, 0, grid, requests(5))
      call MPI_Isend(t(x2, y1:y2), height, MPI_REAL, right, 0, grid, requests(6))
      call MPI_Isend(t(x1:x2, y1), width, MPI_REAL, up, 0, grid, requests(7))
      call MPI_Isend(t(x1:x2, y2), width, MPI_REAL, down, 0, grid, requests(8))
    end associate
    call MPI_Waitall(8, requests, MPI_STATUSES_IGNORE)
  end subroutine

  ! All ranks write one file, and each sees only its tile of it.
  subroutine paint(tile)
    real, intent(in) :: tile(:, :)
    character, allocatable :: pixels(:, :, :)
    character(32) :: header
    integer(MPI_OFFSET_KIND) :: header_bytes
    type(MPI_Datatype) :: view
    type(MPI_File) :: file
    integer :: colour

    allocate (pixels(3, size(tile, 1), size(tile, 2)))
    do colour = 1, 3
      ! From black through red and yellow to white.
      pixels(colour, :, :) = char(nint(255 * min(max(3 * sqrt(tile) - (colour - 1), 0.0), 1.0)))
    end do
    write (header, '(a, 2(i0, 1x), a)') 'P6 ', side, side, '255'//new_line('a')
    header_bytes = len_trim(header)

    ! By default a file's errors are returned, and this program looks at none.
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
    call MPI_File_open(grid, 'heat.ppm', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file)
    call MPI_File_set_size(file, header_bytes + 3 * side**2)
    if (rank == 0) call MPI_File_write(file, header, len_trim(header), MPI_CHARACTER, MPI_STATUS_IGNORE)
    call MPI_Type_create_subarray(3, [3, side, side], shape(pixels), [0, first - 1], MPI_ORDER_FORTRAN, &
                                  MPI_CHARACTER, view)
    call MPI_Type_commit(view)
    call MPI_File_set_view(file, header_bytes, MPI_CHARACTER, view, 'native', MPI_INFO_NULL)
    call MPI_File_write_all(file, pixels, size(pixels), MPI_CHARACTER, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    call MPI_Type_free(view)
  end subroutine
end program
