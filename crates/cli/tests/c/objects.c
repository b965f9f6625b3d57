#include <pthread.h>

#include "check.h"

static void intercommunicator(void) {
    MPI_Comm half, inter, merged;
    int side = rank % 2, sum, expected = 0, merged_rank;
    MPI_Comm_split(WORLD, side, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - side, 9, &inter);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, inter);
    for (int other = 1 - side; other < size; other += 2)
        expected += other;
    if (rank == 0 || side == 1) {
        int root = rank == 0 ? MPI_ROOT : 0, total = rank == 0 ? -1 : expected;
        MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_SUM, root, inter);
        CHECK(total == expected);
    } else {
        MPI_Reduce(NULL, NULL, 0, rank == 2 ? MPI_BYTE : MPI_DATATYPE_NULL, MPI_SUM, MPI_PROC_NULL, inter);
    }
    MPI_Intercomm_merge(inter, side == 0, &merged);
    MPI_Comm_rank(merged, &merged_rank);
    CHECK(sum == expected && merged_rank == rank / 2 + (side == 0 ? size / 2 : 0));
}

static void many_communicators(void) {
    enum { COUNT = 70000 };
    static MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < COUNT; i += 997)
        MPI_Send(&i, 1, MPI_INT, rank, 0, comms[i]);
    for (int i = COUNT / 997 * 997, got; i >= 0; i -= 997) {
        MPI_Recv(&got, 1, MPI_INT, rank, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&comms[i]);
}

static long deleted;

/* It runs inside MPI_Finalize, where MPI must still work. */
static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int finalized, one = 1, sum;
    MPI_Finalized(&finalized);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(!finalized && sum == size && state == &deleted);
    deleted = 10 * deleted + (long)value;
    return MPI_SUCCESS;
}

static void check_deletions(void) {
    if (deleted != 4321)
        _Exit(1);
}

static void attributes(void) {
    int keys[4], flag, *bound;
    MPI_Comm copy;
    void *value;
    for (long i = 0; i < 4; i++)
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[i], &deleted);
    MPI_Comm_set_attr(WORLD, keys[0], (void *)1);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_attr(copy, keys[0], &value, &flag);
    CHECK(flag && value == (void *)1);
    MPI_Comm_free(&copy);
    CHECK(deleted == 1);
    deleted = 0;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    CHECK(flag && *bound == 2147483647);
    /* Those of MPI_COMM_SELF go first, the newest first. */
    for (long i = 1; i < 4; i++) {
        MPI_Comm_set_attr(MPI_COMM_SELF, keys[i], (void *)(i + 1));
        MPI_Comm_free_keyval(&keys[i]);
    }
    atexit(check_deletions);
}

static void datatypes(void) {
    struct particle {
        char kind;
        double x;
    } two[2] = {{'a', 1.0}, {'b', -2.0}};
    const unsigned char expected[18] = {'a', 0x3f, 0xf0, [9] = 'b', 0xc0};
    int lengths[2] = {1, 1}, integers, addresses, types, combiner;
    MPI_Aint places[2] = {0, 8}, position = 0, lb, extent;
    MPI_Datatype members[2] = {MPI_CHAR, MPI_DOUBLE}, particle;
    unsigned char packed[18];
    MPI_Type_create_struct(2, lengths, places, members, &particle);
    MPI_Type_commit(&particle);
    MPI_Type_get_extent(particle, &lb, &extent);
    MPI_Type_get_envelope(particle, &integers, &addresses, &types, &combiner);
    CHECK(lb == 0 && extent == sizeof *two && combiner == MPI_COMBINER_STRUCT && integers == 3 && types == 2);
    MPI_Pack_external("external32", two, 2, particle, packed, sizeof packed, &position);
    CHECK(position == 18 && !memcmp(packed, expected, 18));
}

static void returned_errors(void) {
    int two[2] = {0, 0}, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm comm, stale_comm;
    MPI_Datatype type, stale_type;
    MPI_Request request, stale_request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_COUNT, MPI_Send(two, -1, MPI_INT, 0, 0, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    REFUSED(MPI_ERR_ROOT, MPI_Bcast(two, 1, MPI_INT, size, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(two, two + 1, 1, MPI_FLOAT, MPI_BAND, WORLD));
    MPI_Error_string(MPI_Send(two, 1, MPI_INT, 0, -7, WORLD), text, &length);
    CHECK(strstr(text, "MPI_Send: tag is -7"));
    MPI_Send(two, 2, MPI_INT, rank, 0, WORLD);
    REFUSED(MPI_ERR_TRUNCATE, MPI_Recv(two, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE));
    int three[3];
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int bytes = 3; bytes <= 5; bytes++) {
        MPI_Send(two, bytes, MPI_BYTE, rank, 0, WORLD);
        REFUSED(bytes == 4 ? MPI_SUCCESS : MPI_ERR_TRUNCATE, MPI_Recv(three, 1, type, rank, 0, WORLD, MPI_STATUS_IGNORE));
    }
    comm = WORLD;
    CHECK(MPI_Cart_create(WORLD, 1, (int[]){size + 1}, two, 0, &comm) != MPI_SUCCESS && comm == MPI_COMM_NULL);

    /* A freed handle stays invalid when new objects are made. */
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Irecv(two, 1, MPI_INT, rank, 0, WORLD, &request);
    stale_comm = comm, stale_type = type, stale_request = request;
    MPI_Comm_free(&comm);
    MPI_Type_free(&type);
    MPI_Send(two + 1, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Irecv(two, 1, MPI_INT, rank, 0, WORLD, &request);
    REFUSED(MPI_ERR_COMM, MPI_Barrier(stale_comm));
    REFUSED(MPI_ERR_TYPE, MPI_Type_commit(&stale_type));
    REFUSED(MPI_ERR_REQUEST, MPI_Wait(&stale_request, MPI_STATUS_IGNORE));
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void fatal_error(void) {
    if (rank == 1)
        MPI_Send(&rank, 1, MPI_INT, 5, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void *exchange(void *argument) {
    MPI_Comm comm = *(MPI_Comm *)argument;
    for (int round = 0, got; round < 500; round++) {
        MPI_Sendrecv(&round, 1, MPI_INT, 1 - rank, round, &got, 1, MPI_INT, 1 - rank, round, comm, MPI_STATUS_IGNORE);
        CHECK(got == round);
    }
    return NULL;
}

/* Three threads have communicators of their own, and three share one. */
static void threads(void) {
    MPI_Comm comms[6] = {WORLD, WORLD, WORLD};
    pthread_t workers[6];
    for (int i = 3; i < 6; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < 6; i++)
        pthread_create(&workers[i], NULL, exchange, &comms[i]);
    for (int i = 0; i < 6; i++)
        pthread_join(workers[i], NULL);
}

/* Rank 1 joins in only once rank 0 has set the handler. */
static void early_handler(void) {
    MPI_Comm copy;
    MPI_Request request;
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REFUSED(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, size, 0, copy));
    REFUSED(MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(copy, MPI_ERRHANDLER_NULL));
}

static void interleaved(void) {
    int sum, value = rank;
    MPI_Request request;
    if (rank == 0)
        MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Bcast(&value, 1, MPI_INT, 1, WORLD);
    if (rank != 0)
        MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size * size && value == 1);
}

/* Ranks that get the data second hand must hear of the mismatch too. */
static void short_broadcast(void) {
    int data[10] = {0};
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Ibcast(data, rank == 0 ? 1 : 10, MPI_INT, 0, WORLD, &request);
    CHECK((MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS) == (rank == 0));
    CHECK((MPI_Bcast(data, rank == 0 ? 10 : 1, MPI_INT, 0, WORLD) == MPI_SUCCESS) == (rank == 0));
}

MAIN(MPI_THREAD_MULTIPLE, CASE(intercommunicator), CASE(many_communicators), CASE(attributes), CASE(datatypes),
     CASE(returned_errors), CASE(fatal_error), CASE(threads), CASE(early_handler), CASE(interleaved),
     CASE(short_broadcast))
