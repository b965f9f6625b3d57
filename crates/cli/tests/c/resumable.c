/* A program that knows nothing of checkpoints, and checks all that it receives. It runs until there is a file
   "finish". It always has messages in flight and a collective under way. Its argument lists what else to use. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

#define MOST_RANKS 8
#define PER_ROUND 3
#define LONGEST 40000

static const int LENGTHS[] = {1, 2, 100, 3000, LONGEST};
static long outgoing[2][MOST_RANKS][PER_ROUND][LONGEST], incoming[LONGEST];
static long sent[MOST_RANKS], received[MOST_RANKS];

static int length_of(int from, int to, long number) { return LENGTHS[(number * 7 + from * 3 + to) % 11 % 5]; }

static long word_of(int from, int to, long number, int index) { return number * 1000003 + from * 97 + to + index; }

static void send_round(long round, MPI_Request *requests) {
    for (int to = 0; to < size; to++)
        for (int slot = 0; slot < PER_ROUND; slot++) {
            long number = sent[to]++, *words = outgoing[round % 2][to][slot];
            int length = length_of(rank, to, number);
            for (int i = 0; i < length; i++)
                words[i] = word_of(rank, to, number, i);
            (number % 4 ? MPI_Isend : MPI_Issend)(words, length, MPI_LONG, to, round % 2, WORLD, requests++);
        }
}

static void receive_round(long round) {
    for (int left = size * PER_ROUND, length; left > 0; left--) {
        MPI_Status status;
        MPI_Recv(incoming, LONGEST, MPI_LONG, MPI_ANY_SOURCE, round % 2, WORLD, &status);
        MPI_Get_count(&status, MPI_LONG, &length);
        int from = status.MPI_SOURCE;
        long number = received[from]++;
        CHECK(length == length_of(from, rank, number));
        for (int i = 0; i < length; i++)
            CHECK(incoming[i] == word_of(from, rank, number, i));
    }
}

static MPI_Comm node;
static MPI_Win shared, exposed;
static long total, *cells;
static int seat, seats;

static void open_windows(void) {
    long *own;
    MPI_Aint bytes;
    int unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &seat);
    MPI_Comm_size(node, &seats);
    MPI_Win_allocate_shared(sizeof(long), sizeof(long), MPI_INFO_NULL, node, &own, &shared);
    MPI_Win_shared_query(shared, 0, &bytes, &unit, &cells);
    MPI_Win_lock_all(0, shared);
    MPI_Win_create(&total, sizeof total, 1, MPI_INFO_NULL, WORLD, &exposed);
}

static void use_windows(long round) {
    long one = 1, before, *passing;
    MPI_Win brief;
    for (int i = 0; i < 20000; i++)
        ++*(volatile long *)&cells[seat];
    MPI_Win_sync(shared);
    MPI_Barrier(node);
    MPI_Win_sync(shared);
    CHECK(cells[(seat + 1) % seats] == (round + 1) * 20000);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, exposed);
    MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, exposed);
    MPI_Win_unlock(0, exposed);
    CHECK(before / size == round);
    MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, WORLD, &passing, &brief);
    MPI_Win_free(&brief);
}

/* The last rank says when to stop. */
static volatile int is_over;

static void *chatter(void *comm) {
    long sums[2] = {0};
    for (long round = 0; !sums[1]; round++) {
        long ours[2] = {round, is_over};
        MPI_Allreduce(ours, sums, 2, MPI_LONG, MPI_SUM, *(MPI_Comm *)comm);
        CHECK(sums[0] == round * size);
    }
    return NULL;
}

static void until_told(void) {
    const char *wishes = words[2] ? words[2] : "";
    int has_windows = !!strstr(wishes, "windows"), has_threads = !!strstr(wishes, "threads");
    MPI_Request sends[2][MOST_RANKS * PER_ROUND], summing;
    MPI_Comm apart, own;
    MPI_File file;
    pthread_t thread;
    char name[32];
    long round, ours[2], sums[2] = {0}, seen;
    double time = MPI_Wtime();

    CHECK(size <= MOST_RANKS);
    sprintf(name, "rounds.%d", rank);
    FILE *log = fopen(name, "w+");
    MPI_File_open(WORLD, "rounds.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Comm_dup(WORLD, &apart);
    MPI_Comm_dup(WORLD, &own);
    if (has_windows)
        open_windows();
    if (has_threads)
        pthread_create(&thread, NULL, chatter, &own);
    send_round(0, sends[0]);
    if (rank == 0)
        puts("running"), fflush(stdout);
    for (round = 0; !sums[1]; round++) {
        ours[0] = round + rank, ours[1] = rank == 0 && access("finish", F_OK) == 0;
        MPI_Iallreduce(ours, sums, 2, MPI_LONG, MPI_SUM, apart, &summing);
        send_round(round + 1, sends[(round + 1) % 2]);
        if (round % 16 == rank)
            usleep(2000);
        receive_round(round);
        MPI_Waitall(size * PER_ROUND, sends[round % 2], MPI_STATUSES_IGNORE);
        MPI_Wait(&summing, MPI_STATUS_IGNORE);
        CHECK(sums[0] == round * size + size * (size - 1) / 2);
        if (has_windows)
            use_windows(round);
        fprintf(log, "%ld\n", round), fflush(log);
        MPI_File_write_at_all(file, (round * size + rank) * sizeof round, &round, 1, MPI_LONG, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        CHECK(MPI_Wtime() >= time);
        time = MPI_Wtime();
    }
    receive_round(round);
    MPI_Waitall(size * PER_ROUND, sends[round % 2], MPI_STATUSES_IGNORE);
    is_over = 1;
    if (has_threads)
        pthread_join(thread, NULL);

    /* The files have each round once, though some have been done twice. */
    MPI_Offset bytes;
    MPI_File_get_size(file, &bytes);
    CHECK(bytes == round * size * (MPI_Offset)sizeof round);
    rewind(log);
    for (long wanted = 0; wanted < round; wanted++) {
        CHECK(fscanf(log, "%ld", &seen) == 1 && seen == wanted);
        MPI_File_read_at(file, (wanted * size + rank) * sizeof round, &seen, 1, MPI_LONG, MPI_STATUS_IGNORE);
        CHECK(seen == wanted);
    }
    CHECK(fscanf(log, "%ld", &seen) == EOF);
    MPI_File_close(&file);
    if (has_windows)
        MPI_Win_unlock_all(shared), MPI_Win_free(&shared), MPI_Win_free(&exposed);
}

/* Rank 1 is outside MPI with a message on its way to it, and rank 0 is blocked. Its argument is mebibytes to hold. */
static void computes(void) {
    long bytes = (words[2] ? atol(words[2]) : 0) << 20;
    char *ballast = malloc(bytes + 1);
    memset(ballast, 7, bytes + 1);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        outgoing[0][0][0][LONGEST - 1] = 42;
        puts("running"), fflush(stdout);
        MPI_Ssend(outgoing, LONGEST, MPI_LONG, 1, 0, WORLD);
    } else if (rank == 1) {
        while (access("finish", F_OK))
            usleep(1000);
        MPI_Recv(incoming, LONGEST, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(incoming[LONGEST - 1] == 42);
    }
    MPI_Barrier(WORLD);
    CHECK(((volatile char *)ballast)[bytes / 2] == 7);
}

static void has_a_port(void) {
    char port[MPI_MAX_PORT_NAME];
    if (rank == 1)
        MPI_Open_port(MPI_INFO_NULL, port);
    computes();
}

MAIN(MPI_THREAD_MULTIPLE, CASE(until_told), CASE(computes), CASE(has_a_port))
