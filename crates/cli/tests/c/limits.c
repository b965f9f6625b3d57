/* What a rank holds and maps, under floods, revocations and the system's limits. */
#include <malloc.h>

#include "check.h"

static long heap(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* It runs with a cap of 2 MiB. Rank 0 must get past the flood, in a collective and with another tag. */
static void flood(void) {
    enum { COUNT = 10000 };
    static MPI_Request requests[COUNT];
    static int numbers[COUNT];
    int number, next[64] = {0};
    /* A network sets its buffers up on first use. */
    MPI_Gather(&rank, 1, MPI_INT, numbers, 1, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
    long before = heap();
    for (int i = 0; rank && i < COUNT; i++)
        numbers[i] = i, MPI_Isend(&numbers[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank) {
        MPI_Send(&rank, 1, MPI_INT, 0, 1, WORLD);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        return;
    }
    for (int i = 1; i < size; i++)
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT * (size - 1); i++) {
        MPI_Status status;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(number == next[status.MPI_SOURCE]++);
    }
    /* The tables never shrink, and the heap counts their untouched half too. */
    CHECK(heap() - before < 4 << 20);
}

/* It runs with a cap of 16 MiB, of which an equal share would be far too little. */
static void two_talkers(void) {
    static char data[4096];
    for (int i = 0; rank < 2 && i < 1500; i++)
        MPI_Send(data, sizeof data, MPI_CHAR, 1 - rank, i, WORLD);
    for (int i = 0; rank < 2 && i < 1500; i++)
        MPI_Recv(data, sizeof data, MPI_CHAR, 1 - rank, i, WORLD, MPI_STATUS_IGNORE);
}

static void revoke_under_traffic(int round) {
    static char data[100000];
    MPI_Comm comm;
    MPI_Request request;
    int next = (rank + 1) % size;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Send(data, 100, MPI_CHAR, next, 0, comm);
    int code = MPI_Issend(data, sizeof data, MPI_CHAR, next, 0, comm, &request);
    if (round % 2 || rank == round / 2 % size)
        MPIX_Comm_revoke(comm);
    CHECK(code != MPI_SUCCESS || MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void revoked(void) {
    enum { ROUNDS = 4000 };
    MPI_Comm freed;
    MPI_Request persistent;
    int number = 0;
    long before = 0;
    /* A message for a request that has outlived its communicator's handle is no waste. */
    MPI_Comm_dup(WORLD, &freed);
    MPI_Recv_init(&number, 1, MPI_INT, (rank + 1) % size, 0, freed, &persistent);
    MPI_Send(&size, 1, MPI_INT, (rank + size - 1) % size, 0, freed);
    MPI_Comm_free(&freed);
    for (int round = -100; round < ROUNDS; round++) {
        before = round ? before : heap();
        revoke_under_traffic(abs(round));
    }
    /* TCP keeps the blocks that have held unacknowledged bytes, as many as it has once needed. */
    CHECK(heap() - before < 16 * ROUNDS + (getenv("RANKWIRE_NOLOCAL") ? 512 << 10 : 0));
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    MPI_Request_free(&persistent);
    CHECK(number == size);
}

/* If each withdrawal searched the others, it would take many minutes. */
static void revoked_flood(void) {
    enum { COUNT = 400000 };
    static MPI_Request requests[COUNT];
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; rank && i < COUNT; i++)
        MPI_Isend(&rank, 1, MPI_INT, 0, 0, comm, &requests[i]);
    for (int i = COUNT - 1; rank && i > COUNT / 2; i--)
        MPI_Cancel(&requests[i]);
    MPI_Barrier(WORLD);
    MPIX_Comm_revoke(comm);
    CHECK(!rank || MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

/* Uses blocks, rings, collective flags and a collective buffer. */
static void traffic(void) {
    enum { EACH = 300 };
    int *out = calloc(EACH * size, sizeof *out), *in = calloc(EACH * size, sizeof *in);
    for (int round = 0; round < 12; round++) {
        out[0] = out[EACH * size - 1] = 1;
        MPI_Allreduce(out, in, EACH * size, MPI_INT, MPI_SUM, WORLD);
        CHECK(in[0] == size && in[EACH * size - 1] == size);
    }
    for (int round = 0; round < 300; round++) {
        out[EACH - 1] = round + rank;
        MPI_Sendrecv(out, EACH, MPI_INT, rank ^ 1, 0, in, EACH, MPI_INT, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(in[EACH - 1] == round + (rank ^ 1));
    }
}

MAIN(MPI_THREAD_SINGLE, CASE(flood), CASE(two_talkers), CASE(revoked), CASE(revoked_flood), CASE(traffic))
