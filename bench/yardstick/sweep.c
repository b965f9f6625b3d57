/* Times one pattern at every power of two and its neighbours.
 *
 *   sweep pingpong|exchange|allreduce|alltoall MOST    prints "BYTES MICROSECONDS BEFORE AFTER" on rank 0
 *
 * The last two are the nanoseconds that a cache line took between two cores, which a virtual machine's host may move.
 * As in cases.c, senders write their buffers and receivers read them. An alltoall's bytes are those of a block. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LINE 64

static int rank, size;
static unsigned char *out, *in;

static void fill(long bytes, unsigned char value) {
    for (long i = 0; i < bytes; i += LINE) out[i] = value;
}

static void expect(long bytes, unsigned char value) {
    int holds = 1;
    for (long i = 0; i < bytes; i += LINE) holds &= in[i] == value;
    if (!holds) MPI_Abort(WORLD, 3);
}

/* The two ways count as a step each. */
static void pingpong(long bytes, long step) {
    if (rank == step % 2) {
        fill(bytes, step);
        MPI_Send(out, bytes, MPI_BYTE, !rank, 0, WORLD);
    } else {
        MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        expect(bytes, step);
    }
}

static void exchange(long bytes, long step) {
    fill(bytes, step);
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % size, 0, in, bytes, MPI_BYTE, (rank + size - 1) % size, 0, WORLD,
                 MPI_STATUS_IGNORE);
    expect(bytes, step);
}

static void allreduce(long bytes, long step) {
    fill(bytes, step);
    MPI_Allreduce(out, in, bytes, MPI_UNSIGNED_CHAR, MPI_BOR, WORLD);
    expect(bytes, step);
}

static void alltoall(long bytes, long step) {
    /* With a block of odd length, the lines that are written and those that are read differ. */
    memset(out, step, bytes * size);
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    expect(bytes * size, step);
}

static struct { _Alignas(128) _Atomic long value; } *lines;

static void bounce(long first, long count) {
    for (long step = first; step < first + count; step++) {
        if (rank == 1) while (lines[step % 16].value != step) {}
        atomic_store_explicit(&lines[16 * rank + step % 16].value, step, memory_order_release);
        if (rank == 0) while (lines[16 + step % 16].value != step) {}
    }
}

/* In a crowd, ranks 0 and 1 take a core each for a moment, and the others nap. */
static double crossing(void) {
    static long step = 1;
    double best = 1e9;
    cpu_set_t before, own;
    sched_getaffinity(0, sizeof before, &before);
    CPU_ZERO(&own);
    CPU_SET(rank % 2, &own);
    if (rank < 2 && size > sysconf(_SC_NPROCESSORS_ONLN)) sched_setaffinity(0, sizeof own, &own);
    for (int trial = 0; trial < 5; trial++, step += 64) {
        double start = MPI_Wtime();
        if (rank < 2) bounce(step, 64);
        double took = (MPI_Wtime() - start) / 128 * 1e9;
        if (trial > 0 && took < best) best = took;
    }
    if (rank == 0) lines[32].value = step;
    while (lines[32].value < step) usleep(rank == 1 ? 1 : 200);
    sched_setaffinity(0, sizeof before, &before);
    return best;
}

static MPI_Win share_lines(void) {
    MPI_Win window;
    MPI_Aint bytes = 34 * sizeof *lines;
    char *base;
    int unit;
    MPI_Win_allocate_shared(rank ? 0 : bytes, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &base);
    if (rank == 0) memset(base, 0, bytes);
    lines = (void *)(base + -(unsigned long)base % sizeof *lines);
    MPI_Barrier(WORLD);
    return window;
}

/* Doubles the batch until it lasts 2 ms, and returns the better of two more. */
static double measure(void (*pattern)(long, long), long bytes) {
    double best = 1e9;
    for (long batch = 2, step = 0, kept = -1; kept < 2;) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        for (long i = 0; i < batch; i++) pattern(bytes, step++);
        double mine = MPI_Wtime() - start, slowest;
        MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        if (kept >= 0 && slowest / batch < best) best = slowest / batch;
        if (kept >= 0 || slowest > 0.002) kept++;
        else batch *= 2;
    }
    return best * 1e6;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(long, long);
    } PATTERNS[] = {{"pingpong", pingpong}, {"exchange", exchange}, {"allreduce", allreduce}, {"alltoall", alltoall}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    void (*pattern)(long, long) = NULL;
    for (size_t i = 0; i < sizeof PATTERNS / sizeof *PATTERNS; i++)
        if (argc == 3 && !strcmp(argv[1], PATTERNS[i].name)) pattern = PATTERNS[i].run;
    if (!pattern || size < 2 || (pattern == pingpong && size != 2)) {
        fprintf(stderr, "usage: sweep pingpong|exchange|allreduce|alltoall MOST; a pingpong takes two ranks\n");
        MPI_Abort(WORLD, 2);
    }
    long most = atol(argv[2]), blocks = pattern == alltoall ? size : 1, last = -1;
    out = calloc(most + 1, blocks);
    in = calloc(most + 1, blocks);
    /* Otherwise some size would pay for the first touch of an MPI's shared memory. Short and long messages may use
       different parts of it. */
    for (long step = 0; step < 2000; step++) pattern(most < 256 ? most : 256, step);
    for (long step = 0; step < 200; step++) pattern(most < 32768 ? most : 32768, step);
    for (long step = 0; step < 32; step++) pattern(most < 1048576 ? most : 1048576, step);
    MPI_Win window = share_lines();
    double after = crossing();
    for (long power = 1; power <= most; power *= 2)
        for (long bytes = power - 1; bytes <= power + 1; bytes++) {
            if (bytes <= last) continue;
            double before = after, took = measure(pattern, last = bytes);
            after = crossing();
            if (rank == 0) printf("%ld %.4f %.0f %.0f\n", bytes, took, before, after);
        }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
