! Adds a frame to a file at each step, and has its input open all the while. It waits at step 3 for a file "finish".
program trajectory
    use mpi_f08
    implicit none
    integer :: step, input, scratch, frames, first
    logical :: is_told

    call MPI_Init()
    open (newunit=input, file='input')
    read (input, *) first
    open (newunit=scratch, file='scratch')
    write (scratch, *) first
    flush (scratch)
    do step = 1, 6
        if (step == 3) then
            print '(a)', 'running'
            flush (6)
            do
                inquire (file='finish', exist=is_told)
                if (is_told) exit
                call sleep(1)
            end do
            rewind (scratch)
            read (scratch, *) first
            close (scratch, status='delete')
        end if
        open (newunit=frames, file='frames', position='append')
        write (frames, '(i0)') first + step
        close (frames)
    end do
    call MPI_Finalize()
end program
