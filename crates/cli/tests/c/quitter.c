/* quitter HOW NUMBER: rank 1 leaves in that way, while the others wait for it with unflushed output. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *how = argv[1];
    int number = atoi(argv[2]), rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("unflushed %d\n", rank);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 1 && !strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, number);
    if (rank == 1 && !strcmp(how, "exit")) exit(number);
    if (rank == 1 && !strcmp(how, "signal")) raise(number);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();

    if (rank == 1) return number;
    sleep(1);
    printf("finished %d\n", rank);
    return 0;
}
