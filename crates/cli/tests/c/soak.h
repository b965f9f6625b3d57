/* What the parts of the soak share: failures, dice, teams and threads. */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 64, MAX_THREADS = 5 };

static unsigned long long seed;
static int this_round, world_rank;

/* What this rank has checked. The counts depend on neither the timing nor the transport. */
enum { MESSAGES, COLLECTIVES, EPOCHS, TALLIES };
static atomic_long tallies[TALLIES];

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...) {
    char text[MPI_MAX_ERROR_STRING + 200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "seed %llu, round %d, rank %d: %s\n", seed, this_round, world_rank, text);
    /* Other threads may be inside MPI, so exit handlers must not run. */
    _exit(1);
}

#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s does not hold", __FILE__, __LINE__, #condition))

static _Noreturn void fail_with_code(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    fail("%s", text);
}

static void *zeroes(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    CHECK(memory);
    return memory;
}

/* A SplitMix64 generator. */
struct dice {
    uint64_t state;
};

static uint64_t roll(struct dice *dice) {
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static int below(struct dice *dice, int limit) { return roll(dice) % limit; }

static bool one_in(struct dice *dice, int cases) { return below(dice, cases) == 0; }

/* Unrelated bits for each branch of one key. */
static uint64_t derive(uint64_t key, int branch) {
    struct dice first = {key}, second = {roll(&first) + branch};
    return roll(&second);
}

/* One thread's part in a communicator. */
struct team {
    MPI_Comm comm;
    int rank, size;
    /* Every member rolls `common` alike. `own` is for choices that the others need not know. */
    struct dice common, own;
    /* Data has up to about 2^scale bytes. */
    int scale;
    /* Threads that share the communicator have numbers from 1, and tags of their own. Otherwise it is 0. */
    int sharer;
};

static struct team team_of(MPI_Comm comm, uint64_t key, int scale) {
    struct team team = {.comm = comm, .common = {key}, .own = {derive(key, world_rank)}, .scale = scale};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    return team;
}

static bool has_threads(void) {
    int level;
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

/* Calls `work` on all items of an array at once. This thread takes the first. */
static void in_threads(void *(*work)(void *), void *items, int count, size_t item_size) {
    pthread_t threads[MAX_THREADS];
    for (int i = 1; i < count; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (char *)items + i * item_size));
    work(items);
    for (int i = 1; i < count; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

/* Waits for a request, or polls it. */
static void complete(struct dice *own, MPI_Request *request, MPI_Status *status) {
    int done;
    if (one_in(own, 8))
        while (MPI_Test(request, &done, status), !done)
            sched_yield();
    else
        MPI_Wait(request, status);
}
