/* Small messages from a rank to itself, which take the same ring as those to a neighbour and never wait. */
#include <mpi.h>

enum { ROUNDS = 1000, WINDOW = 64 };

int main(int argc, char **argv) {
    double out = 1, in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    MPI_Init(&argc, &argv);
    for (int i = 0; i < ROUNDS * WINDOW; i++) {
        MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < WINDOW; i++) {
            MPI_Irecv(&in[i], 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[i]);
            MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[WINDOW + i]);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    }
    return MPI_Finalize();
}
