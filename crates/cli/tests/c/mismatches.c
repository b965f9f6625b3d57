/* Ranks that disagree, and programs that rely on what the standard does not promise. */
#include "check.h"

enum { LONG = 100000 };
static int in[LONG], out[64 * LONG];

static void warm_up(int rounds) {
    for (int round = 0; round < rounds; round++) MPI_Barrier(WORLD);
}

static void calls(void) {
    warm_up(atoi(words[2]));
    if (rank == 0) MPI_Barrier(WORLD);
    else MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

static void operations(void) {
    warm_up(atoi(words[2]));
    MPI_Allreduce(in, out, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD);
}

static void roots(void) { MPI_Bcast(in, 1, MPI_INT, rank, WORLD); }

static void one_finalises(void) {
    warm_up(atoi(words[2]));
    if (rank == 0) MPI_Barrier(WORLD);
}

static void still_works(MPI_Comm comm) {
    for (int round = 0; round < 12; round++) {
        int sum = rank + round;
        CHECK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
        CHECK(sum == size * (size - 1) / 2 + size * round);
    }
}

static int fails_somewhere(int code) {
    MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_BOR, WORLD);
    return code != MPI_SUCCESS;
}

/* Each pair of counts lies within one algorithm or across two, before, at and after flags are taken. */
static void sizes(void) {
    static const int counts[] = {1, 2, 100, 101, LONG - 1, LONG}, ages[] = {0, 8, 12};
    for (int trial = 0; trial < 6 * 6 * 3; trial++) {
        int usual = counts[trial % 6], odd = counts[trial / 6 % 6], count = rank == trial % size ? odd : usual;
        MPI_Comm comm;
        MPI_Request request;
        if (usual == odd) continue;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        for (int round = 0; round < ages[trial / 36]; round++) MPI_Barrier(comm);
        CHECK(MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
        still_works(comm);
        MPI_Iallreduce(in, out, count, MPI_INT, MPI_SUM, comm, &request);
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        CHECK(fails_somewhere(MPI_Bcast(in, count, MPI_INT, 0, comm)));
        CHECK(fails_somewhere(MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, 0, comm)));
        CHECK(fails_somewhere(MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, comm)));
        CHECK(fails_somewhere(MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, comm)));
        CHECK(fails_somewhere(MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, 0, comm)));
        still_works(comm);
        MPI_Comm_free(&comm);
    }
}

/* These are told apart by how the C interface divides their buffers. */
static void near_twins(void) {
    int ones[] = {1, 1}, starts[] = {0, 1}, offsets[] = {0, sizeof(int)};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    warm_up(12);
    /* The first rank of a scan only sends. */
    REFUSED(rank ? MPI_ERR_NOT_SAME : MPI_SUCCESS, (rank ? MPI_Exscan : MPI_Scan)(in, out, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(MPI_ERR_NOT_SAME, rank ? MPI_Alltoallv(in, ones, starts, MPI_INT, out, ones, starts, MPI_INT, WORLD)
                                   : MPI_Alltoallw(in, ones, offsets, ints, out, ones, offsets, ints, WORLD));
    REFUSED(MPI_ERR_NOT_SAME, rank ? MPI_Reduce_scatter(in, out, ones, MPI_INT, MPI_SUM, WORLD)
                                   : MPI_Reduce_scatter_block(in, out, 1, MPI_INT, MPI_SUM, WORLD));
    still_works(WORLD);
}

static void calls_then_goes_on(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    warm_up(12);
    REFUSED(MPI_ERR_NOT_SAME, rank ? MPI_Bcast(in, 1, MPI_INT, 0, WORLD) : MPI_Barrier(WORLD));
    still_works(WORLD);
}

static void leftovers(void) {
    MPI_Request request;
    if (rank == 1) MPI_Irecv(out, 1, MPI_INT, 0, 5, WORLD, &request);
    if (rank == 0) MPI_Isend(in, 1, MPI_INT, 1, 4, WORLD, &request), MPI_Request_free(&request);
}

static void relies_on_buffering(void) {
    MPI_Send(in, 0, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Recv(out, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void int_for_float(void) {
    if (rank == 0) MPI_Send(in, 2, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(out, 2, MPI_FLOAT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static int pass(int count, MPI_Datatype sent, int room, MPI_Datatype wanted) {
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    return class_of(MPI_Sendrecv(in, count, sent, 1 - rank, 0, out, room, wanted, 1 - rank, 0, WORLD, ignore));
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void signatures(void) {
    MPI_Datatype mixed = pair_of(MPI_FLOAT, MPI_INT), turned = pair_of(MPI_INT, MPI_FLOAT), ints = pair_of(MPI_INT, MPI_INT);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(pass(6, MPI_INT, 5, ints) == MPI_SUCCESS && pass(3, ints, 3, MPI_2INT) == MPI_SUCCESS);
    CHECK(pass(3, mixed, 4, MPI_FLOAT_INT) == MPI_SUCCESS && pass(1, MPI_FLOAT, 1, mixed) == MPI_SUCCESS);
    CHECK(pass(8, MPI_PACKED, 1, mixed) == MPI_SUCCESS && pass(1, mixed, 8, MPI_BYTE) == MPI_SUCCESS);
    CHECK(pass(0, MPI_INT, 1, MPI_FLOAT) == MPI_SUCCESS && pass(2, MPI_INT, 1, MPI_INT) == MPI_ERR_TRUNCATE);
    CHECK(pass(1, mixed, 1, turned) == MPI_ERR_TYPE && pass(2, MPI_INT, 1, turned) == MPI_ERR_TYPE);
    CHECK(pass(2, MPI_FLOAT, 1, MPI_DOUBLE) == MPI_ERR_TYPE && pass(1, MPI_INT, 1, MPI_DOUBLE) == MPI_ERR_TYPE);
    warm_up(12);
    REFUSED(MPI_ERR_TYPE, MPI_Allreduce(in, out, 1, rank ? MPI_INT : MPI_FLOAT, MPI_SUM, WORLD));
}

MAIN(MPI_THREAD_SINGLE, CASE(calls), CASE(operations), CASE(roots), CASE(one_finalises), CASE(sizes), CASE(leftovers),
     CASE(near_twins), CASE(calls_then_goes_on), CASE(relies_on_buffering), CASE(int_for_float), CASE(signatures))
