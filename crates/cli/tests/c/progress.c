/* Rank 1 stays outside MPI until rank 0 has finished, and says so by a file. */
#include <dirent.h>
#include <time.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 16 << 20 };
static int data[2 * COUNT];

static void rank_0_is_done(void) {
    if (rank == 0)
        fclose(fopen("done", "w"));
    while (access("done", F_OK))
        usleep(1000);
    MPI_Barrier(WORLD);
    if (rank == 0)
        unlink("done");
    MPI_Barrier(WORLD);
}

/* 64 MiB go each way. With gaps in them, no direct copy can stand in for the thread. */
static void transfer(void) {
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_vector(COUNT / 64, 64, 128, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int sender = 0; sender < 2; sender++) {
        data[2 * COUNT - 65] = rank == sender ? 7 : 0;
        if (rank == sender)
            MPI_Isend(data, 1, spaced, 1 - rank, 0, WORLD, &request);
        else
            MPI_Irecv(data, 1, spaced, 1 - rank, 0, WORLD, &request);
        if (rank == 0)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        rank_0_is_done();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(data[2 * COUNT - 65] == 7);
    }
}

static void allreduce(void) {
    MPI_Request request;
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    data[999999] = rank + 1;
    MPI_Iallreduce(MPI_IN_PLACE, data, 1000000, MPI_INT, MPI_SUM, copy, &request);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    rank_0_is_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[999999] == size * (size + 1) / 2);
}

static void passive_target(void) {
    int five = 5, before;
    MPI_Win window;
    data[0] = 10;
    MPI_Win_create(data, sizeof *data, sizeof *data, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Fetch_and_op(&five, &before, MPI_INT, 1, 0, MPI_SUM, window);
        MPI_Win_unlock(1, window);
        CHECK(before == 10);
    }
    rank_0_is_done();
    MPI_Win_free(&window);
    CHECK(data[0] == (rank == 1 ? 15 : 10));
}

static void on_request(void) {
    MPIX_Start_progress_thread(MPIX_STREAM_NULL);
    passive_target();
    MPIX_Stop_progress_thread(MPIX_STREAM_NULL);
}

/* The number of threads beside the first that are in that state, or in any. */
static int other_threads(char wanted) {
    char path[300], state;
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = atoi(task->d_name) && atoi(task->d_name) != getpid() ? fopen(path, "r") : NULL;
        if (file) {
            count += fscanf(file, "%*d %*s %c", &state) == 1 && (!wanted || state == wanted);
            fclose(file);
        }
    }
    closedir(tasks);
    return count;
}

static void falls_asleep(void) {
    MPI_Barrier(WORLD);
    CHECK(other_threads(0) == 1);
    for (int asleep = 0; asleep < 20; asleep = other_threads('S') ? asleep + 1 : 0)
        usleep(1000);
}

static void *await_message(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* They all poll the same unfinished collective. */
static void waiters_fall_asleep(void) {
    enum { WAITERS = 3 };
    pthread_t threads[WAITERS];
    MPI_Request barrier = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Ibarrier(WORLD, &barrier);
        for (int i = 0; i < WAITERS; i++)
            pthread_create(&threads[i], NULL, await_message, NULL);
        for (int asleep = 0; asleep < 20; asleep = other_threads('S') == WAITERS ? asleep + 1 : 0)
            usleep(1000);
        for (int i = 0; i < WAITERS; i++)
            MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        for (int i = 0; i < WAITERS; i++)
            pthread_join(threads[i], NULL);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Ibarrier(WORLD, &barrier);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

static void no_thread(void) {
    CHECK(other_threads(0) == 0);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(transfer), CASE(allreduce), CASE(passive_target), CASE(on_request),
     CASE(falls_asleep), CASE(waiters_fall_asleep), CASE(no_thread))
