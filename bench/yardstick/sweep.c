/* Times one pattern at every power of two and its neighbours.
 *
 *   sweep pingpong|exchange|allreduce|alltoall MOST    prints "BYTES MICROSECONDS" on rank 0
 *
 * As in cases.c, senders write their buffers and receivers read them. An alltoall's bytes are those of a block. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    if (!pattern || (pattern == pingpong && size != 2)) {
        fprintf(stderr, "usage: sweep pingpong|exchange|allreduce|alltoall MOST; a pingpong takes two ranks\n");
        MPI_Abort(WORLD, 2);
    }
    long most = atol(argv[2]), blocks = pattern == alltoall ? size : 1, last = -1;
    out = calloc(most + 1, blocks);
    in = calloc(most + 1, blocks);
    /* Otherwise some size would pay for the first touch of an MPI's shared memory. */
    for (long step = 0; step < 200; step++) pattern(most < 32768 ? most : 32768, step);
    for (long power = 1; power <= most; power *= 2)
        for (long bytes = power - 1; bytes <= power + 1; bytes++) {
            if (bytes <= last) continue;
            double took = measure(pattern, last = bytes);
            if (rank == 0) printf("%ld %.4f\n", bytes, took);
        }
    return MPI_Finalize();
}
