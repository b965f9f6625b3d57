/* Mistakes that only -strict reports, and near misses that it must let pass. Three ranks run each. */
#include <pthread.h>

#include "check.h"

#define IGNORE MPI_STATUS_IGNORE

static int cells[64], more[64];
static MPI_Request requests[2];

static MPI_Win window_over(int *memory) {
    MPI_Win win;
    MPI_Win_create(memory, sizeof cells, sizeof *cells, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    return win;
}

static void end_of(MPI_Win win) {
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* Every second cell, from the first that is given. */
static MPI_Datatype alternate(void) {
    MPI_Datatype type;
    MPI_Type_vector(8, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void changed_send(void) {
    MPI_Send_init(cells, 9, MPI_INT, rank, 0, WORLD, requests);
    cells[4]++;
    MPI_Start(requests);
    cells[8] += rank == 1;
    MPI_Recv(more, 9, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Wait(requests, IGNORE);
    MPI_Request_free(requests);
}

static void changed_receive(void) {
    int flag;
    MPI_Irecv(cells, 9, MPI_INT, rank, 0, WORLD, requests);
    cells[0] += rank == 1;
    MPI_Test(requests, &flag, IGNORE);
    MPI_Send(more, 9, MPI_INT, rank, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

static void changed_collective(void) {
    MPI_Iallreduce(cells, more, 4, MPI_INT, MPI_SUM, WORLD, requests);
    cells[3] += rank == 1;
    MPI_Wait(requests, IGNORE);
}

static void changed_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_INT, 0, 0, 2, MPI_INT, win), cells[1]++;
    end_of(win);
}

static void receive_twice(int gap) {
    MPI_Datatype type = alternate();
    for (int i = 0; i < 2; i++) MPI_Irecv(cells + i * gap, 1, type, rank, i, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++) MPI_Send(more, 8, MPI_INT, rank, i, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&type);
}

static void overlap(void) { receive_twice(rank == 1 ? 14 : 1); }

static void forgotten(void) {
    MPI_Ibarrier(WORLD, requests);
    if (rank != 1) MPI_Wait(requests, IGNORE);
    MPI_Barrier(WORLD);
}

static void ignored_error(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) MPI_Send(cells, 1, MPI_FLOAT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(cells, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void unlike_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_FLOAT, 0, 0, 2, MPI_INT, win);
    end_of(win);
}

static void unfinished_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_INT, 0, 0, 2, MPI_INT, win);
    MPI_Win_free(&win);
}

static void *ask_the_size(void *unused) { return MPI_Comm_size(WORLD, &size), unused; }

static void second_thread(void) {
    pthread_t thread;
    if (rank == 1) CHECK(!pthread_create(&thread, NULL, ask_the_size, NULL) && !pthread_join(thread, NULL));
}

static void leak(void) {
    for (int i = 0; i < 3 && rank == 1; i++) alternate();
}

static void conflict(void) {
    MPI_Win win = window_over(more);
    if (rank == 0) MPI_Put(cells, 2, MPI_INT, 1, 3, 2, MPI_INT, win);
    if (rank == 2) MPI_Get(cells, 2, MPI_INT, 1, 4, 2, MPI_INT, win);
    end_of(win);
}

static void own_conflict(void) {
    MPI_Win win = window_over(more);
    for (int i = 0; i < 2 && rank == 1; i++) MPI_Put(cells + i, 1, MPI_INT, 0, 5, 1, MPI_INT, win);
    end_of(win);
}

/* It prints whose message came first. */
static void race(void) {
    MPI_Status status;
    if (rank != 1) MPI_Send(cells, 1, MPI_INT, 1, 0, WORLD);
    for (int from = 0; from < 3 && rank == 1; from += 2) MPI_Probe(from, 0, WORLD, IGNORE);
    for (int i = 0; i < 2 && rank == 1; i++) {
        MPI_Recv(cells, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        if (i == 0) printf("first %d\n", status.MPI_SOURCE);
    }
}

static void allowed(void) {
    int flag = 0;
    receive_twice(1);

    /* Sends may share a buffer, which is the program's again once a status says so. */
    for (int i = 0; i < 2; i++) MPI_Isend(cells, 4, MPI_INT, rank, 0, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++) MPI_Recv(more, 4, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Wait(&requests[1], IGNORE);
    while (!flag) MPI_Request_get_status(requests[0], &flag, IGNORE);
    cells[0]++;
    MPI_Wait(requests, IGNORE);

    /* Nothing is done with a buffer for nobody. */
    MPI_Isend(cells, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    MPI_Allreduce(MPI_IN_PLACE, cells, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Wait(requests, IGNORE);

    MPI_File file;
    REFUSED(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));

    MPI_Win win = window_over(more);
    MPI_Accumulate(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Put(cells, 1, MPI_INT, 0, 1 + rank, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    for (int i = 0; i < 2; i++) cells[0]++, MPI_Put(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_Win_flush(0, win);
    MPI_Rget(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Put(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

static void fatal(void) { MPI_Send(cells, 1, MPI_INT, rank == 1 ? size : MPI_PROC_NULL, 0, WORLD); }

MAIN(MPI_THREAD_FUNNELED, CASE(changed_send), CASE(changed_receive), CASE(changed_collective), CASE(changed_put),
     CASE(overlap), CASE(forgotten), CASE(ignored_error), CASE(unlike_put), CASE(unfinished_put), CASE(second_thread),
     CASE(leak), CASE(conflict), CASE(own_conflict), CASE(race), CASE(allowed), CASE(fatal))
