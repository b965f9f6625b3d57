#include <mpi.h>

void greet(int number) {
    static char room[1024];
    MPI_Comm comm = MPI_Comm_fromint(number);
    int again = MPI_Comm_toint(comm);
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(&again, 1, MPI_INT, 0, 7, comm);
}
