#include "check.h"

/* On both sides of the short and the eager limit, and longer than a ring. */
static const int LENGTHS[] = {0, 1, 9, 2048, 2049, 16384, 16385, 300000};
#define LONGEST 300000
#define EACH(array, index) for (size_t index = 0; index < sizeof(array) / sizeof *(array); index++)

static int data[LONGEST + 1];

static void fill(int seed, int count) {
    for (int i = 0; i < count; i++)
        data[i] = seed + 7 * i;
}

static void check_received(const MPI_Status *status, int source, int tag, int count) {
    int counted;
    MPI_Get_count(status, MPI_INT, &counted);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && counted == count);
    for (int i = 0; i < count; i++)
        CHECK(data[i] == tag + 7 * i);
    CHECK(data[count] == -1);
}

static void modes(void) {
    int (*const sends[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend,
                                                                                 MPI_Rsend};
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EACH(sends, mode) EACH(LENGTHS, length) {
        int count = LENGTHS[length], tag = (int)(100 * mode + length);
        MPI_Request request;
        MPI_Status status;
        memset(data, 0xff, sizeof data);
        if (rank == 1)
            MPI_Irecv(data, LONGEST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            fill(tag, count);
            sends[mode](data, count, MPI_INT, 1, tag, WORLD);
        } else {
            MPI_Wait(&request, &status);
            CHECK(request == MPI_REQUEST_NULL);
            check_received(&status, 0, tag, count);
        }
    }
}

/* Messages of all protocols arrive before their receives, and must match in the order sent. */
static void order(void) {
    enum { COUNT = sizeof LENGTHS / sizeof *LENGTHS };
    MPI_Request requests[COUNT];
    fill(0, LONGEST);
    if (rank != 0)
        EACH(LENGTHS, i) MPI_Isend(data, LENGTHS[COUNT - 1 - i], MPI_INT, 0, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank != 0) {
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        return;
    }
    int *seen = calloc(size, sizeof *seen);
    for (int i = 0; i < COUNT * (size - 1); i++) {
        MPI_Status status;
        memset(data, 0xff, sizeof data);
        MPI_Recv(data, LONGEST, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        check_received(&status, status.MPI_SOURCE, 0, LENGTHS[COUNT - ++seen[status.MPI_SOURCE]]);
    }
}

static void probes(void) {
    MPI_Message message;
    MPI_Status status;
    int flag;
    if (rank == 0) {
        for (int tag = 1; tag <= 2; tag++) {
            fill(tag, 10 * tag);
            MPI_Send(data, 10 * tag, MPI_INT, 1, tag, WORLD);
        }
        return;
    }
    memset(data, 0xff, sizeof data);
    MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &message, &status);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_TAG == 2);
    MPI_Mrecv(data, LONGEST, MPI_INT, &message, &status);
    check_received(&status, 0, 1, 10);
    MPI_Recv(data, LONGEST, MPI_INT, 0, 2, WORLD, &status);
    check_received(&status, 0, 2, 20);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
    CHECK(!flag && message == MPI_MESSAGE_NULL);
}

static void persistent(void) {
    int left = (rank + size - 1) % size, out, in;
    MPI_Request requests[2];
    MPI_Recv_init(&in, 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Ssend_init(&out, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &requests[1]);
    for (int round = 0; round < 50; round++) {
        out = round * size + rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in == round * size + left);
    }
    int index;
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    EACH(requests, i) MPI_Request_free(&requests[i]);
}

static int is_cancelled(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancel(void) {
    MPI_Request request;
    int flag;
    MPI_Irecv(data, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    CHECK(is_cancelled(&request));
    MPI_Barrier(WORLD);
    EACH(LENGTHS, i) {
        MPI_Issend(data, LENGTHS[i], MPI_INT, 1 - rank, 0, WORLD, &request);
        CHECK(is_cancelled(&request));
    }
    /* A send to oneself is cancelled within the call. */
    MPI_Issend(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Cancel(&request);
    CHECK(MPIX_Request_is_complete(request) && is_cancelled(&request));
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
}

static void check_from_nobody(MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK(status->MPI_SOURCE == MPI_PROC_NULL && status->MPI_TAG == MPI_ANY_TAG && count == 0);
    memset(status, 0x55, sizeof *status);
}

/* Every way to receive from MPI_PROC_NULL gives the same status. */
static void nobody(void) {
    const int none = MPI_PROC_NULL;
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    MPI_Recv(data, 1, MPI_INT, none, 3, WORLD, &status);
    check_from_nobody(&status);
    MPI_Probe(none, 3, WORLD, &status);
    check_from_nobody(&status);
    MPI_Sendrecv_replace(data, 1, MPI_INT, none, 3, none, 3, WORLD, &status);
    check_from_nobody(&status);
    MPI_Mprobe(none, 3, WORLD, &message, &status);
    check_from_nobody(&status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(data, 1, MPI_INT, &message, &status);
    check_from_nobody(&status);
    for (int form = 0; form < 3; form++) {
        if (form == 0)
            MPI_Irecv(data, 1, MPI_INT, none, 3, WORLD, &request);
        if (form == 1)
            MPI_Isendrecv(data, 1, MPI_INT, none, 3, data + 1, 1, MPI_INT, none, 3, WORLD, &request);
        if (form == 2) {
            MPI_Recv_init(data, 1, MPI_INT, none, 3, WORLD, &request);
            MPI_Start(&request);
        }
        MPI_Wait(&request, &status);
        check_from_nobody(&status);
    }
}

/* A column goes out of one layout and into another, at a length that needs a rendezvous. */
static void strided(void) {
    const int rows = LONGEST / 3;
    MPI_Datatype column;
    MPI_Type_vector(rows, 1, 2 + rank, MPI_INT, &column);
    MPI_Type_commit(&column);
    fill(rank, LONGEST);
    if (rank == 0)
        MPI_Send_c(data, 1, column, 1, 0, WORLD);
    else
        MPI_Recv_c(data, 1, column, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; rank == 1 && i < 3 * rows; i++)
        CHECK(data[i] == (i % 3 == 0 ? 7 * 2 * (i / 3) : 1 + 7 * i));
    MPI_Type_free(&column);
}

/* The count in a status passes 32 bits. One byte stands for all of the sender's. */
static void beyond_four_gigabytes(void) {
    const MPI_Count length = (1LL << 32) + 5;
    MPI_Datatype repeated;
    MPI_Request request;
    MPI_Status status;
    MPI_Count counted;
    int small;
    MPI_Type_vector_c(length, 1, 0, MPI_BYTE, &repeated);
    MPI_Type_commit(&repeated);
    MPI_Isend(data, 1, repeated, rank, 0, WORLD, &request);
    MPI_Probe(rank, 0, WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &counted);
    MPI_Get_count(&status, MPI_BYTE, &small);
    CHECK(counted == length && small == MPI_UNDEFINED && is_cancelled(&request));
}

MAIN(MPI_THREAD_SINGLE, CASE(modes), CASE(order), CASE(probes), CASE(persistent), CASE(cancel), CASE(nobody),
     CASE(strided), CASE(beyond_four_gigabytes))
