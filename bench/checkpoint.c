/* Holds as many mebibytes as its argument says, and passes a message around until it is killed. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t count = (size_t)atol(argv[1]) << 17;
    long *words = malloc(count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = i * 0x9e3779b97f4a7c15;
    MPI_Barrier(MPI_COMM_WORLD);
    puts("running");
    fflush(stdout);
    for (;; usleep(10000))
        MPI_Sendrecv_replace(words, 1000, MPI_LONG, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
}
