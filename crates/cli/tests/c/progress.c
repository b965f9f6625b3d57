/* Rank 1 stays outside MPI until rank 0 has finished, and says so by a file. */
#include <dirent.h>
#include <fenv.h>
#include <time.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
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

/* The sender or the helper copies these directly. */
static void contiguous(void) {
    MPI_Request request;
    for (int sender = 0; sender < 2; sender++) {
        for (int i = 0; i < COUNT / 8; i++)
            data[i] = rank == sender ? i + sender : -1;
        if (rank == sender)
            MPI_Isend(data, COUNT / 8, MPI_INT, 1 - rank, 0, WORLD, &request);
        else
            MPI_Irecv(data, COUNT / 8, MPI_INT, 1 - rank, 0, WORLD, &request);
        if (rank == 0)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        rank_0_is_done();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT / 8; i++)
            CHECK(data[i] == i + sender);
    }
}

/* A rendezvous whose receive is posted already needs no helper, if the send lingers for long enough. */
static void lingering(void) {
    enum { LENGTH = 16000 };
    MPI_Request request;
    data[LENGTH - 1] = rank;
    if (rank == 0)
        MPI_Irecv(data, LENGTH, MPI_INT, 1, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else
        MPI_Isend(data, LENGTH, MPI_INT, 0, 0, WORLD, &request);
    rank_0_is_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[LENGTH - 1] == 1);
}

/* More than a channel and the credit hold. Rank 0 only tests. */
static void queued_sends(void) {
    enum { MANY = 20000, EACH = 256 };
    static MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++)
        if (rank == 1) {
            data[i * EACH] = i;
            MPI_Isend(data + i * EACH, EACH, MPI_INT, 0, 0, WORLD, &requests[i]);
        } else {
            MPI_Irecv(data, EACH, MPI_INT, 1, 0, WORLD, &requests[i]);
            for (int is_done = 0; !is_done;)
                MPI_Test(&requests[i], &is_done, MPI_STATUS_IGNORE);
            CHECK(data[0] == i);
        }
    rank_0_is_done();
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
}

/* The first of a pair, which may also have to connect. */
static void synchronous(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Ssend(&size, 1, MPI_INT, 1, 0, WORLD);
    else
        MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &request);
    rank_0_is_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(rank == 0 || data[0] == size);
}

static void cancelled(void) {
    MPI_Request request;
    MPI_Status status;
    int flag;
    for (int i = 0; rank == 0 && i < 100; i++) {
        MPI_Issend(data, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &flag);
        CHECK(flag);
    }
    rank_0_is_done();
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
}

static void ready_partition(void) {
    MPI_Request request;
    data[1] = 5 * rank;
    if (rank == 0)
        MPI_Precv_init(data, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Psend_init(data, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 1)
        MPI_Pready(1, request);
    for (int has_arrived = rank; !has_arrived;)
        MPI_Parrived(request, 1, &has_arrived);
    CHECK(data[1] == 5);
    rank_0_is_done();
    if (rank == 1)
        MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

/* Rank 0 is long asleep when the data reaches rank 2, which must pass it on, and has left. */
static void relayed(void) {
    MPI_Request request;
    data[0] = rank == 1 ? 9 : 0;
    usleep(rank == 1 ? 60000 : rank ? 30000 : 0);
    MPI_Ibcast(data, 1, MPI_INT, 1, WORLD, &request);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    rank_0_is_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[0] == 9);
}

static pthread_t first_thread;

static void add(void *addends, void *sums, int *count, MPI_Datatype *type) {
    CHECK(pthread_equal(pthread_self(), first_thread));
    *(int *)sums += *(int *)addends;
}

static void callbacks_stay_with_the_program(void) {
    MPI_Request request;
    MPI_Op op;
    first_thread = pthread_self();
    MPI_Op_create(add, 1, &op);
    usleep(rank ? 0 : 10000);
    MPI_Iallreduce(&size, data, 1, MPI_INT, op, WORLD, &request);
    usleep(rank ? 50000 : 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[0] == size * size);
}

static long switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* One rank waits in MPI and one outside, both with work under way. A helper that kept looking would do so 300 times. */
static void idle(void) {
    MPI_Request request, late;
    if (rank == 0)
        MPI_Ibarrier(WORLD, &request);
    else
        MPI_Isendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 1, WORLD, &request);
    long before = switches();
    if (rank == 1) {
        usleep(300000);
        MPI_Ibarrier(WORLD, &late);
    }
    MPI_Wait(rank ? &late : &request, MPI_STATUS_IGNORE);
    CHECK(switches() - before < 60);
    if (rank == 0)
        MPI_Sendrecv(NULL, 0, MPI_INT, 1, 1, NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void after_a_fork(void) {
    int status;
    synchronous();
    if (fork() == 0)
        exit(7);
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 7);
    synchronous();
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

/* The helper has started in the default mode. */
static void rounding(void) {
    enum { SUMS = 1 << 18 };
    static double sums[SUMS];
    MPI_Request request;
    allreduce();
    for (int i = 0; i < SUMS; i++) sums[i] = rank ? 1e-30 : 1;
    fesetround(FE_UPWARD);
    MPI_Iallreduce(MPI_IN_PLACE, sums, SUMS, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    rank_0_is_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < SUMS; i++) CHECK(sums[i] > 1);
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

/* Once the target is known to be away, these are direct copies. */
static void long_accesses(void) {
    enum { EACH = 100000 };
    MPI_Win window;
    MPI_Win_create(data, 4 * EACH * sizeof *data, sizeof *data, MPI_INFO_NULL, WORLD, &window);
    for (int turn = 0; turn < 4 && rank == 0; turn++) {
        for (int i = 0; i < EACH; i++)
            data[i] = turn + i;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Put(data, EACH, MPI_INT, 1, turn * EACH, EACH, MPI_INT, window);
        MPI_Win_flush(1, window);
        MPI_Get(data + EACH, EACH, MPI_INT, 1, turn * EACH, EACH, MPI_INT, window);
        MPI_Win_unlock(1, window);
        CHECK(!memcmp(data, data + EACH, EACH * sizeof *data));
    }
    rank_0_is_done();
    MPI_Win_free(&window);
    for (int i = 0; i < 4 * EACH && rank == 1; i++)
        CHECK(data[i] == i / EACH + i % EACH);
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
        for (int asleep = 0; asleep < 20; asleep = other_threads('S') == other_threads(0) ? asleep + 1 : 0)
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

/* Blocking calls leave nothing that a peer could wait for. */
static void no_thread(void) {
    MPI_Sendrecv(data, COUNT / 8, MPI_INT, 1 - rank, 0, data + COUNT, COUNT / 8, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, 1000, MPI_INT, MPI_SUM, WORLD);
    CHECK(other_threads(0) == 0);
}

static void no_thread_even_with_requests(void) {
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    no_thread();
}

MAIN(MPI_THREAD_MULTIPLE, CASE(transfer), CASE(contiguous), CASE(lingering), CASE(queued_sends), CASE(synchronous), CASE(cancelled),
     CASE(ready_partition), CASE(relayed), CASE(callbacks_stay_with_the_program), CASE(idle), CASE(after_a_fork),
     CASE(allreduce), CASE(passive_target), CASE(long_accesses), CASE(on_request), CASE(no_thread_even_with_requests),
     CASE(rounding), CASE(falls_asleep), CASE(waiters_fall_asleep), CASE(no_thread))
