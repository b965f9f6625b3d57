#include <pthread.h>

#include "check.h"

enum { TOTAL = 120000, THREADS = 4 };
static int data[2 * TOTAL], sent_parts;
static MPI_Request request;

static void *produce(void *number) {
    for (int part = sent_parts - 1 - (int)(long)number; part >= 0; part -= THREADS)
        MPI_Pready(part, request);
    return NULL;
}

/* The two sides divide the data differently, and the receiver's may have gaps. */
static void shapes(void) {
    const int parts[][2] = {{1, 1}, {3, 8}, {8, 3}, {600, 1}, {2, 600}};
    for (int shape = 0; shape < 10; shape++) {
        int mine = parts[shape / 2][rank], step = 1 + shape % 2;
        MPI_Datatype spaced;
        MPI_Status status;
        MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced);
        MPI_Type_commit(&spaced);
        sent_parts = mine;
        if (rank == 0)
            MPI_Psend_init(data, mine, TOTAL / mine, MPI_INT, 1, 5, WORLD, MPI_INFO_NULL, &request);
        else
            MPI_Precv_init(data, mine, TOTAL / mine, spaced, 0, 5, WORLD, MPI_INFO_NULL, &request);
        for (int round = 0; round < 3; round++) {
            pthread_t threads[THREADS];
            for (int i = 0; i < 2 * TOTAL; i++)
                data[i] = rank == 0 ? i + round : -1;
            MPI_Start(&request);
            for (long i = 0; rank == 0 && i < THREADS; i++)
                pthread_create(&threads[i], NULL, produce, (void *)i);
            MPI_Wait(&request, &status);
            for (int i = 0; rank == 0 && i < THREADS; i++)
                pthread_join(threads[i], NULL);
            for (int i = 0; rank == 1 && i < step * TOTAL; i++)
                CHECK(data[i] == (i % step ? -1 : i / step + round));
            CHECK(rank == 0 || (status.MPI_SOURCE == 0 && status.MPI_TAG == 5));
        }
        MPI_Request_free(&request);
        MPI_Type_free(&spaced);
    }
}

/* A partition can be read while another has not been sent. */
static void early(void) {
    int flag = 0;
    data[3] = rank == 0 ? 42 : 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Psend_init(data, 4, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
        REFUSED(MPI_ERR_REQUEST, MPI_Pready(0, request));
        MPI_Start(&request);
        MPI_Pready_list(2, (int[]){3, 2}, request);
        REFUSED(MPI_ERR_ARG, MPI_Pready(3, request));
        REFUSED(MPI_ERR_ARG, MPI_Pready(4, request));
        MPI_Barrier(WORLD);
        MPI_Pready_range(0, 1, request);
    } else {
        MPI_Precv_init(data, 2, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        while (!flag)
            MPI_Parrived(request, 1, &flag);
        MPI_Parrived(request, 0, &flag);
        CHECK(!flag && data[3] == 42);
        MPI_Barrier(WORLD);
    }
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&request);
}

static void empty(void) {
    MPI_Request both[2];
    int flag;
    MPI_Precv_init(NULL, 2, 0, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &both[0]);
    MPI_Psend_init(NULL, 3, 0, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Parrived(both[0], 1, &flag);
    CHECK(!flag);
    for (MPI_Pready_range(0, 2, both[1]); !flag;)
        MPI_Parrived(both[0], 1, &flag);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

/* A round ends only when a call completes it, and a request that is freed sees its round through. */
static void rounds(void) {
    int flag = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0)
        MPI_Psend_init(data, 2, TOTAL, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, 2, TOTAL, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    for (int round = 1; round <= 2; round++) {
        data[2 * TOTAL - 1] = rank == 0 ? round : 0;
        CHECK(MPI_Start(&request) == MPI_SUCCESS);
        REFUSED(MPI_ERR_REQUEST, MPI_Cancel(&request));
        if (rank == 0)
            MPI_Pready_range(0, 1, request);
        if (round == 1) {
            while (!flag)
                MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
            CHECK(data[2 * TOTAL - 1] == round);
            REFUSED(MPI_ERR_REQUEST, MPI_Start(&request));
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    MPI_Request_free(&request);
    while (*(volatile int *)&data[2 * TOTAL - 1] != 2)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(rounds), CASE(empty), CASE(shapes), CASE(early))
