/* Times two ways to do the same work, of which the first should not be the slower.
 *
 *   contrasts types      a ping-pong of a derived type, and of the same data packed by hand; two ranks
 *   contrasts threads    a stream shared by two threads on their own communicators, and sent by one; any ranks
 *
 * Rank 0 prints "NAME MICROSECONDS MICROSECONDS". The two ways take turns, and each gives its best batch. */
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define MOST_ITEMS 32768
#define WINDOW 64
#define TURNS 5

static int rank, size;

static double time_batch(void (*way)(long), long batch) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    way(batch);
    double mine = MPI_Wtime() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return slowest;
}

static void contrast(const char *name, void (*first)(long), void (*second)(long), double seconds, int ops) {
    long batch = 2;
    while (time_batch(first, batch) + time_batch(second, batch) < 2 * seconds) batch *= 2;
    double best[2] = {1e9, 1e9};
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        double took = time_batch(turn % 2 ? second : first, batch);
        if (took < best[turn % 2]) best[turn % 2] = took;
    }
    if (rank == 0) printf("%s %.4f %.4f\n", name, best[0] / batch / ops * 1e6, best[1] / batch / ops * 1e6);
}

/* Every shape takes some bytes from each of a number of cells. */
typedef struct { double position[3], mass; int id, flags; double charge; } Cell;
static Cell cells[MOST_ITEMS];
static char packed[MOST_ITEMS * sizeof(Cell)];
static int items, order[MOST_ITEMS];

#define MOVE(field) (is_packing ? memcpy(at, &(field), sizeof(field)) : memcpy(&(field), at, sizeof(field)), at += sizeof(field))
#define BY_HAND(name, moves) \
    static long name(int is_packing) { \
        char *at = packed; \
        if (is_packing) for (int i = 0, n = items; i < n; i++) moves; \
        else for (int i = 0, n = items; i < n; i++) moves; \
        return at - packed; \
    }

BY_HAND(column, MOVE(cells[i].mass))
BY_HAND(triples, MOVE(cells[i].position))
BY_HAND(scattered, MOVE(cells[order[i]].mass))
BY_HAND(fields, (MOVE(cells[i].position), MOVE(cells[i].id), MOVE(cells[i].charge)))

static MPI_Datatype type_of(long (*shape)(int)) {
    static MPI_Aint offsets[MOST_ITEMS];
    MPI_Datatype type, cell;
    if (shape == fields) {
        MPI_Aint starts[] = {offsetof(Cell, position), offsetof(Cell, id), offsetof(Cell, charge)};
        MPI_Type_create_struct(3, (int[]){3, 1, 1}, starts, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_DOUBLE}, &cell);
        MPI_Type_contiguous(items, cell, &type);
        MPI_Type_free(&cell);
    } else if (shape == triples) {
        MPI_Type_create_hvector(items, 3, sizeof(Cell), MPI_DOUBLE, &type);
    } else {
        for (int i = 0; i < items; i++) offsets[i] = (shape == column ? i : order[i]) * sizeof(Cell) + offsetof(Cell, mass);
        MPI_Type_create_hindexed_block(items, 1, offsets, MPI_DOUBLE, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

static long (*shape)(int);
static MPI_Datatype derived;

static void send_derived(long steps) {
    for (long step = 0; step < steps; step++) {
        if (rank == step % 2) MPI_Send(cells, 1, derived, !rank, 0, WORLD);
        else MPI_Recv(cells, 1, derived, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void send_packed(long steps) {
    int bytes;
    MPI_Type_size(derived, &bytes);
    for (long step = 0; step < steps; step++) {
        if (rank == step % 2) {
            MPI_Send(packed, shape(1), MPI_BYTE, !rank, 0, WORLD);
        } else {
            MPI_Recv(packed, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            shape(0);
        }
    }
}

static void types(void) {
    static const struct {
        const char *name;
        long (*shape)(int);
    } SHAPES[] = {{"column", column}, {"triples", triples}, {"scattered", scattered}, {"fields", fields}};
    for (size_t which = 0; which < sizeof SHAPES / sizeof *SHAPES; which++)
        for (items = 8; items <= MOST_ITEMS; items *= 16) {
            char name[32];
            /* Triangular numbers reach every cell of a power of two. */
            for (long i = 0; i < items; i++) order[i] = i * (i + 1) / 2 % items;
            derived = type_of(shape = SHAPES[which].shape);
            sprintf(name, "%s-%d", SHAPES[which].name, items);
            contrast(name, send_derived, send_packed, 0.004, 1);
            MPI_Type_free(&derived);
        }
}

typedef struct { MPI_Comm comm; long windows; } Stream;
static MPI_Comm comms[2];

static void *stream(void *argument) {
    const Stream *it = argument;
    MPI_Request requests[2 * WINDOW];
    long out[WINDOW] = {0}, in[WINDOW];
    for (long window = 0; window < it->windows; window++) {
        for (int i = 0; i < WINDOW; i++) MPI_Irecv(in + i, 1, MPI_LONG, (rank + size - 1) % size, 0, it->comm, requests + i);
        for (int i = 0; i < WINDOW; i++) MPI_Isend(out + i, 1, MPI_LONG, (rank + 1) % size, 0, it->comm, requests + WINDOW + i);
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void one_thread(long windows) { stream(&(Stream){comms[0], windows}); }

static void two_threads(long windows) {
    pthread_t other;
    pthread_create(&other, NULL, stream, &(Stream){comms[1], windows / 2});
    stream(&(Stream){comms[0], windows / 2});
    pthread_join(other, NULL);
}

int main(int argc, char **argv) {
    int provided, has_threads = argc == 2 && !strcmp(argv[1], "threads");
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (has_threads) {
        char name[32];
        for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &comms[i]);
        sprintf(name, "threads-on-%d", size);
        contrast(name, two_threads, one_thread, 0.04, WINDOW);
    } else if (argc == 2 && !strcmp(argv[1], "types") && size == 2) {
        types();
    } else {
        fprintf(stderr, "usage: contrasts types|threads; types takes two ranks\n");
        MPI_Abort(WORLD, 2);
    }
    return MPI_Finalize();
}
