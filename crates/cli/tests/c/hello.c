/* Prints this rank's place in the world, and the section that it belongs to if it is asked for that. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, found, *appnum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d of %d", rank, size);
    if (argc > 1) {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
        printf(" in %s %d", argv[1], found ? *appnum : -1);
    }
    printf("\n");
    return MPI_Finalize();
}
