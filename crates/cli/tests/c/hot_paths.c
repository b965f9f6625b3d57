/* The paths that only a busy pair or a long message takes. They must do just what the general ones do. */
#include <unistd.h>

#include "check.h"

/* After this, each pair has its rings, and the world its collective flags. */
static void warm_up(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0, in; i < 40; i++) {
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_INT, rank ^ 1, 0, WORLD, &request);
        MPI_Send(&i, 1, MPI_INT, rank ^ 1, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in == i && request == MPI_REQUEST_NULL);
        MPI_Barrier(WORLD);
    }
}

static void bad_arguments(void) {
    int word = 1, other, peer = rank ^ 1;
    MPI_Request request;
    warm_up();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_COUNT, MPI_Send(&word, -1, MPI_INT, peer, 0, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, peer, 0, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Recv(MPI_IN_PLACE, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE));
    REFUSED(MPI_ERR_TYPE, MPI_Send(&word, 1, MPI_DATATYPE_NULL, peer, 0, WORLD));
    REFUSED(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, size, 0, WORLD));
    REFUSED(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, -77, 0, WORLD));
    REFUSED(MPI_ERR_RANK, MPI_Recv(&word, 1, MPI_INT, size, 0, WORLD, MPI_STATUS_IGNORE));
    REFUSED(MPI_ERR_RANK, MPI_Irecv(&word, 1, MPI_INT, size, 0, WORLD, &request));
    REFUSED(MPI_ERR_RANK, MPI_Irecv(&word, 1, MPI_INT, -77, 0, WORLD, &request));
    REFUSED(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_SELF));
    REFUSED(MPI_ERR_COUNT, MPI_Irecv(&word, -1, MPI_BYTE, peer, 0, WORLD, &request));
    REFUSED(MPI_ERR_COUNT, MPI_Recv(&word, -2147483647 - 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE));
    REFUSED(MPI_ERR_TAG, MPI_Isend(&word, 1, MPI_INT, peer, MPI_ANY_TAG, WORLD, &request));
    REFUSED(MPI_ERR_TAG, MPI_Irecv(&word, 1, MPI_INT, peer, -77, WORLD, &request));
    REFUSED(MPI_ERR_ARG, MPI_Isend(&word, 1, MPI_INT, peer, 0, WORLD, NULL));
    REFUSED(MPI_ERR_ARG, MPI_Irecv(&word, 1, MPI_INT, peer, 0, WORLD, NULL));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(&word, &other, 1, MPI_INT, MPI_REPLACE, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(&word, &other, 1, MPI_FLOAT, MPI_BAND, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(&word, &other, 1, MPI_INT, MPI_OP_NULL, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(&word, &word, 1, MPI_INT, MPI_SUM, WORLD));
    /* None of them has sent or posted anything. */
    warm_up();
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(word == size);
}

/* Every tiny length, on the world and in groups whose ranks are not the world's: a descending and an irregular one. */
static void tiny_messages(void) {
    MPI_Comm comms[3] = {WORLD};
    MPI_Comm_split(WORLD, 0, -rank, &comms[1]);
    MPI_Comm_split(WORLD, 0, rank ^ (rank < 2), &comms[2]);
    for (int round = 0; round < 900; round++) {
        MPI_Comm comm = comms[round % 3];
        int me, count, len = round % 34;
        unsigned char out[34], in[35] = {0};
        MPI_Status status;
        MPI_Request request, send;
        MPI_Comm_rank(comm, &me);
        int next = (me + 1) % size, last = (me + size - 1) % size, is_posted = round / 34 % 2;
        for (int i = 0; i < len; i++) out[i] = 1 + i + me;
        if (is_posted) MPI_Irecv(in, len, MPI_BYTE, last, round, comm, &request);
        MPI_Isend(out, len, MPI_BYTE, next, round, comm, &send);
        if (is_posted) MPI_Waitall(1, &request, &status);
        else MPI_Recv(in, len, MPI_BYTE, last, MPI_ANY_TAG, comm, &status);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK(count == len && status.MPI_SOURCE == last && status.MPI_TAG == round);
        for (int i = 0; i <= len; i++) CHECK(in[i] == (i < len ? 1 + i + last : 0));
    }
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}

/* Each round has one receive in the run that is not like the others. */
static void bursts(void) {
    enum { RUN = 300, ODD = 150 };
    enum { WILD, SHORT, FREED, CANCELLED, SWAPPED, STRIDED, KINDS };
    static int in[RUN][3];
    static MPI_Request requests[RUN];
    static MPI_Status statuses[RUN];
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    warm_up();
    for (int round = 0; round < 4 * KINDS; round++) {
        int kind = round % KINDS, count, is_cancelled;
        memset(in, 0, sizeof in);
        for (int i = 0; i < RUN && rank == 1; i++) {
            int is = i == ODD ? kind : KINDS;
            MPI_Irecv(in[i], is == SHORT || is == STRIDED ? 1 : 3, is == STRIDED ? ends : MPI_INT,
                      is == WILD ? MPI_ANY_SOURCE : 0, is == WILD ? MPI_ANY_TAG : i, WORLD, &requests[i]);
            if (is == FREED) MPI_Request_free(&requests[i]);
            if (is == CANCELLED) MPI_Cancel(&requests[i]);
        }
        MPI_Barrier(WORLD);
        for (int i = 0; i < RUN && rank == 0; i++) {
            int tag = kind == SWAPPED && i / 2 == ODD / 2 ? i ^ 1 : i;
            if (kind != CANCELLED || i != ODD) MPI_Send((int[]){tag + 1, round + 1}, 2, MPI_INT, 1, tag, WORLD);
        }
        if (rank == 0) continue;
        REFUSED(kind == SHORT ? MPI_ERR_IN_STATUS : MPI_SUCCESS, MPI_Waitall(RUN, requests, statuses));
        for (int i = 0; i < RUN; i++) {
            int is = i == ODD ? kind : KINDS;
            CHECK(requests[i] == MPI_REQUEST_NULL);
            if (kind == SHORT) REFUSED(is == SHORT ? MPI_ERR_TRUNCATE : MPI_SUCCESS, statuses[i].MPI_ERROR);
            MPI_Test_cancelled(&statuses[i], &is_cancelled);
            CHECK(is_cancelled == (is == CANCELLED) && in[i][0] == (is_cancelled ? 0 : i + 1));
            if (is == CANCELLED || is == SHORT) continue;
            CHECK(in[i][1 + (is == STRIDED)] == round + 1 && in[i][2 - (is == STRIDED)] == 0);
            MPI_Get_count(&statuses[i], MPI_INT, &count);
            CHECK(is == FREED || (statuses[i].MPI_SOURCE == 0 && statuses[i].MPI_TAG == i && count == 2));
        }
    }
    MPI_Type_free(&ends);
}

/* Waiting for the later of two receives must leave the first message to the earlier one. */
static void waits(void) {
    warm_up();
    for (int round = 0; round < 200; round++) {
        int in[2], first = round % 2;
        MPI_Request requests[2];
        MPI_Status status;
        for (int i = 0; i < 2; i++) MPI_Irecv(&in[i], 1, MPI_INT, rank ^ 1, MPI_ANY_TAG, WORLD, &requests[i]);
        for (int i = 0; i < 2; i++) MPI_Send((int[]){round + i}, 1, MPI_INT, rank ^ 1, 5 + i, WORLD);
        MPI_Request stale = requests[first];
        for (int i = first, n = 0; n < 2; n++, i ^= 1) {
            MPI_Wait(&requests[i], &status);
            CHECK(in[i] == round + i && status.MPI_TAG == 5 + i && status.MPI_SOURCE == (rank ^ 1));
        }
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        REFUSED(MPI_ERR_REQUEST, MPI_Wait(&stale, &status));
    }
}

/* The same beyond tiny lengths. The earlier receive is unusual in each round, and one of two calls waits. */
static void longer_waits(void) {
    enum { MOST = 2049, LENGTHS = 7 };
    enum { PLAIN, ROOMY, WILD, SHORT, STRIDED, FREED, REVERSED, KINDS };
    static int out[2][MOST], in[2][2 * MOST];
    warm_up();
    for (int round = 0; round < 4 * KINDS * LENGTHS; round++) {
        int kind = round % KINDS, len = (int[]){10, 16, 64, 65, 128, MOST - 1, MOST}[round / KINDS % LENGTHS];
        int room = len + (kind == ROOMY) - (kind == SHORT), is_reversed = kind == REVERSED, count;
        MPI_Datatype strided;
        MPI_Request requests[2], sends[2];
        MPI_Status statuses[2];
        MPI_Type_vector(len, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        memset(in, 0, sizeof in);
        MPI_Irecv(in[0], kind == STRIDED ? 1 : room, kind == STRIDED ? strided : MPI_INT,
                  kind == WILD ? MPI_ANY_SOURCE : rank ^ 1, MPI_ANY_TAG, WORLD, &requests[is_reversed]);
        MPI_Irecv(in[1], len, MPI_INT, rank ^ 1, MPI_ANY_TAG, WORLD, &requests[!is_reversed]);
        MPI_Type_free(&strided);
        if (kind == FREED) MPI_Request_free(&requests[0]);
        for (int which = 0; which < 2; which++) {
            for (int i = 0; i < len; i++) out[which][i] = 1 + round + which + 2 * i;
            MPI_Isend(out[which], len, MPI_INT, rank ^ 1, 5 + which, WORLD, &sends[which]);
        }
        if (round % 2) {
            REFUSED(kind == SHORT ? MPI_ERR_IN_STATUS : MPI_SUCCESS, MPI_Waitall(2, requests, statuses));
            REFUSED(MPI_SUCCESS, statuses[1].MPI_ERROR);
        } else {
            REFUSED(kind == SHORT ? MPI_ERR_TRUNCATE : MPI_SUCCESS, MPI_Wait(&requests[0], &statuses[0]));
            REFUSED(MPI_SUCCESS, MPI_Wait(&requests[1], &statuses[1]));
        }
        CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
        for (int which = 0; which < 2; which++) {
            int is = which ? PLAIN : kind, step = 1 + (is == STRIDED), kept = len - (is == SHORT);
            MPI_Status *status = &statuses[which ^ is_reversed];
            for (int i = 0; i < 2 * len; i++)
                CHECK(in[which][i] == (i % step || i / step >= kept ? 0 : out[which][i / step]));
            if (is == FREED || is == SHORT) continue;
            MPI_Get_count(status, MPI_INT, &count);
            CHECK(count == len && status->MPI_TAG == 5 + which && status->MPI_SOURCE == (rank ^ 1));
        }
    }
}

/* One call waits for sends and for receives, which need not be in the order of their posting. */
static void mixed_runs(void) {
    enum { RUN = 50 };
    warm_up();
    for (int round = 0; round < 120; round++) {
        int in[RUN], out[RUN], step = (int[]){1, 3, RUN - 1}[round % 3], is_ignored = round & 1;
        MPI_Request requests[2 * RUN + 1];
        MPI_Status statuses[2 * RUN + 1];
        /* The newest receive is not in the call, and must outlast it. */
        for (int i = 0; i < RUN; i++) MPI_Irecv(&in[i], 1, MPI_INT, rank ^ 1, i, WORLD, &requests[i * step % RUN]);
        MPI_Irecv(NULL, 0, MPI_INT, rank ^ 1, RUN, WORLD, &requests[2 * RUN]);
        for (int i = 0; i < RUN; i++) {
            out[i] = round + i;
            MPI_Isend(&out[i], 1, MPI_INT, rank ^ 1, i, WORLD, &requests[RUN + i]);
        }
        MPI_Send(NULL, 0, MPI_INT, rank ^ 1, RUN, WORLD);
        memset(statuses, 77, sizeof statuses);
        statuses[2 * RUN].MPI_TAG = -77;
        MPI_Waitall(2 * RUN, requests, is_ignored ? MPI_STATUSES_IGNORE : statuses);
        for (int i = 0; i < RUN; i++) {
            CHECK(in[i] == round + i && requests[i] == MPI_REQUEST_NULL && requests[RUN + i] == MPI_REQUEST_NULL);
            CHECK(is_ignored || statuses[i * step % RUN].MPI_TAG == i);
            CHECK(is_ignored || (statuses[i].MPI_ERROR == MPI_SUCCESS && statuses[RUN + i].MPI_ERROR == MPI_SUCCESS));
        }
        CHECK(statuses[2 * RUN].MPI_TAG == -77 && requests[2 * RUN] != MPI_REQUEST_NULL);
        MPI_Wait(&requests[2 * RUN], &statuses[0]);
        CHECK(statuses[0].MPI_TAG == RUN);
    }
}

/* Rank 0 always finds rank 1's next message waiting, and must still get its long one to rank 2. */
static void be_fair(int room) {
    enum { RUN = 240, COUNT = 10000, READY = 0, POSTED, SENT, RECEIVED };
    static double data[2 * COUNT];
    volatile int *flags;
    int unit, in[16], left = RUN;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Datatype strided;
    MPI_Request request, slow;
    MPI_Win_allocate_shared(rank ? 0 : 4 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &flags, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &flags);
    for (int i = 0; i < 4 && rank == 0; i++) flags[i] = 0;
    MPI_Type_vector(COUNT, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    warm_up();
    if (rank == 0) {
        MPI_Isend(data, 1, strided, 2, 0, WORLD, &slow);
        for (flags[READY] = 1; !flags[SENT] || !flags[POSTED];) usleep(1000);
        for (; left > 0; left--) {
            if (!flags[RECEIVED]) usleep(50000);
            MPI_Irecv(in, room, MPI_INT, 1, 0, WORLD, &request);
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        }
        CHECK(flags[RECEIVED]);
        MPI_Wait(&slow, MPI_STATUS_IGNORE);
    } else {
        while (!flags[READY]) usleep(1000);
        for (int i = 0; i < RUN && rank == 1; i++) MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        if (rank == 1) flags[SENT] = 1;
        if (rank == 2) {
            MPI_Irecv(data, COUNT, MPI_DOUBLE, 0, 0, WORLD, &slow);
            flags[POSTED] = 1;
            MPI_Wait(&slow, MPI_STATUS_IGNORE);
            flags[RECEIVED] = 1;
        }
    }
    MPI_Type_free(&strided);
    MPI_Win_free(&win);
}

static void fair_runs(void) { be_fair(1); }
static void fair_waits(void) { be_fair(16); }

/* The way that a long message takes depends on where it lies in its page, at both ends. */
static void page_offsets(void) {
    enum { BYTES = 200001, ROOM = 50 * 4096 };
    unsigned char *out = aligned_alloc(4096, ROOM), *in = aligned_alloc(4096, ROOM);
    for (int i = 0; i < ROOM; i++) out[i] = (i + rank) % 251;
    for (int from = 0; from <= 32; from += 16)
        for (int to = 0; to <= 48; to += 8) {
            memset(in, 0, ROOM);
            MPI_Sendrecv(out + from, BYTES, MPI_BYTE, rank ^ 1, 0, in + to, BYTES, MPI_BYTE, rank ^ 1, 0, WORLD,
                         MPI_STATUS_IGNORE);
            for (int i = -to; i <= BYTES; i++)
                CHECK(in[to + i] == (i < 0 || i == BYTES ? 0 : (from + i + (rank ^ 1)) % 251));
        }
    free(out);
    free(in);
}

/* Messages that come before their receives take over each other's memory. */
static void early_messages(void) {
    enum { MOST = 15000 };
    static int data[2][MOST];
    for (int round = 0; round < 30; round++) {
        int count = MOST - round % 7 * 1500, got;
        MPI_Request requests[2];
        MPI_Status status;
        for (int tag = 0; tag < 2 && rank == 0; tag++) {
            for (int i = 0; i < count; i++) data[tag][i] = round + tag + i;
            MPI_Isend(data[tag], count, MPI_INT, 1, tag, WORLD, &requests[tag]);
        }
        if (rank == 0) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        else MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
        for (int tag = 0; tag < 2 && rank == 1; tag++) {
            MPI_Recv(data[0], MOST, MPI_INT, 0, tag, WORLD, &status);
            MPI_Get_count(&status, MPI_INT, &got);
            CHECK(got == count);
            for (int i = 0; i < count; i++) CHECK(data[0][i] == round + tag + i);
        }
    }
}

static double term(int of, int index) {
    return 1.0 / (1 + (of * 7919 + index) % 1009);
}

/* The documented tree. */
static double sum_of(int first, int ranks, int index) {
    int half = 1;
    while (2 * half < ranks) half *= 2;
    return ranks == 1 ? term(first, index) : sum_of(first, half, index) + sum_of(first + half, ranks - half, index);
}

static void long_reductions(void) {
    enum { COUNT = 150001 };
    static double out[COUNT], in[COUNT];
    for (int round = 0; round < 8; round++) {
        int root = round & 2 ? round % size : -1, is_mine = root < 0 || root == rank, in_place = round & 1 && is_mine;
        for (int i = 0; i < COUNT; i++) in[i] = in_place ? term(rank, i) : 0, out[i] = term(rank, i);
        if (round & 4) {
            MPI_Request request;
            MPI_Iallreduce(in_place ? MPI_IN_PLACE : out, in, COUNT, MPI_DOUBLE, MPI_SUM, WORLD, &request);
            /* A rank that is away has its data fetched. */
            for (double start = MPI_Wtime(); rank == 1 && MPI_Wtime() < start + 0.01;) {}
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else if (root < 0) {
            MPI_Allreduce(in_place ? MPI_IN_PLACE : out, in, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
        } else {
            MPI_Reduce(in_place ? MPI_IN_PLACE : out, in, COUNT, MPI_DOUBLE, MPI_SUM, root, WORLD);
        }
        for (int i = 0; i < COUNT && (is_mine || round & 4); i++) CHECK(in[i] == sum_of(0, size, i));
    }
}

/* Only rank 0's blocks are long, so the ranks do not all pace their sends. */
static void uneven_alltoall(void) {
    enum { LONG = 20001 };
    int sent[size], received[size], places[size], *out = malloc(2 * sizeof(int) * size * LONG), *in = out + size * LONG;
    for (int peer = 0; peer < size; peer++) {
        sent[peer] = rank ? 3 : LONG, received[peer] = peer ? 3 : LONG, places[peer] = peer * LONG;
        for (int i = 0; i < LONG; i++) out[peer * LONG + i] = (i * size + rank) * size + peer;
    }
    for (int is_even = 0; is_even < 2; is_even++) {
        if (is_even) MPI_Alltoall(out, LONG, MPI_INT, in, LONG, MPI_INT, WORLD);
        else MPI_Alltoallv(out, sent, places, MPI_INT, in, received, places, MPI_INT, WORLD);
        for (int peer = 0; peer < size; peer++)
            for (int i = 0; i < (is_even ? LONG : received[peer]); i++)
                CHECK(in[peer * LONG + i] == (i * size + peer) * size + rank);
    }
    /* One rank's mistake is no error on the others. */
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int peer = 0; peer < size; peer++) sent[peer] = LONG, received[peer] = LONG - (rank == 1 && peer == 0);
    REFUSED(rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS,
            MPI_Alltoallv(out, sent, places, MPI_INT, in, received, places, MPI_INT, WORLD));
    free(out);
}

/* On an oversubscribed host, these blocks are stored past the caches. The first are eager, and none starts on a cache line. */
static void overflowing_alltoall(void) {
    for (int bytes = 65001; bytes < 200000; bytes += 70002) {
        unsigned char *out = malloc(size * bytes), *in = calloc(size * bytes + 2, 1);
        for (int i = 0; i < size * bytes; i++) out[i] = (i + rank) % 251;
        MPI_Alltoall(out, bytes, MPI_BYTE, in + 1, bytes, MPI_BYTE, WORLD);
        for (int i = 0; i < size * bytes; i++) CHECK(in[i + 1] == (rank * bytes + i % bytes + i / bytes) % 251);
        CHECK(in[0] == 0 && in[size * bytes + 1] == 0);
        free(out);
        free(in);
    }
}

/* The standard forbids it, but with eager messages it works on other libraries. */
static void one_buffer_for_both(void) {
    enum { COUNT = 5000 };
    int data[COUNT];
    for (int i = 0; i < COUNT; i++) data[i] = rank + i;
    if (rank == 1) MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(data, COUNT, MPI_INT, rank ^ 1, 0, data, COUNT, MPI_INT, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) CHECK(data[i] == (rank ^ 1) + i);
}

/* The late rank finds the others asleep in a round. */
static void late_arrivals(void) {
    warm_up();
    for (int round = 0; round < 3 * size; round++) {
        int sum;
        for (double start = MPI_Wtime(); rank == round % size && MPI_Wtime() < start + 0.02;) {}
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == round * size);
    }
}

static void beyond_the_caches(void) {
    enum { BYTES = (13 << 20) + 5 };
    unsigned char *bytes = calloc(BYTES + 4, 1);
    for (int i = 0; i < BYTES && rank == 0; i++) bytes[i + 1] = i % 251;
    if (rank == 0) MPI_Send(bytes + 1, BYTES, MPI_BYTE, 1, 0, WORLD);
    else MPI_Recv(bytes + 3, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = -3; i <= BYTES && rank == 1; i++) CHECK(bytes[i + 3] == (i < 0 || i == BYTES ? 0 : i % 251));
    free(bytes);
}

MAIN(MPI_THREAD_SINGLE, CASE(bad_arguments), CASE(tiny_messages), CASE(bursts), CASE(waits), CASE(longer_waits),
     CASE(mixed_runs), CASE(fair_runs), CASE(fair_waits), CASE(page_offsets), CASE(early_messages),
     CASE(long_reductions), CASE(uneven_alltoall), CASE(overflowing_alltoall), CASE(one_buffer_for_both),
     CASE(late_arrivals), CASE(beyond_the_caches))
