#include "check.h"

static int sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, datatype, dest, tag, comm);
}

/* A profiler sees the program's calls, and none of the library's own. */
static void counts(void) {
    int value = rank;
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    CHECK(sends == 1);
}

MAIN(MPI_THREAD_SINGLE, CASE(counts))
