/* Prints the nanoseconds that 8 bytes take one way, as pingpong.rs does. A lone rank sends to itself. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

enum { ROUNDS = 200000 };

static void play(int rounds, int rank, int other) {
    uint64_t ball = 0;
    MPI_Status status;
    for (int round = 0; round < rounds; round++) {
        if (rank == 0) MPI_Send(&ball, 1, MPI_UINT64_T, other, 0, MPI_COMM_WORLD);
        MPI_Recv(&ball, 1, MPI_UINT64_T, other, 0, MPI_COMM_WORLD, &status);
        if (rank != 0) MPI_Send(&ball, 1, MPI_UINT64_T, other, 0, MPI_COMM_WORLD);
    }
}

int main(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    play(ROUNDS / 10, rank, size - 1 - rank);
    double start = MPI_Wtime();
    play(ROUNDS, rank, size - 1 - rank);
    if (rank == 0) printf("%.1f\n", (MPI_Wtime() - start) * 1e9 / ROUNDS / size);
    MPI_Finalize();
    return 0;
}
