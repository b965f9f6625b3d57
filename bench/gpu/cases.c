/* Timed MPI workloads on CUDA buffers.
 *
 *   cases device|staged|host LIMIT KIND-SIZE...
 *
 * `device` gives MPI the device's addresses, `staged` copies by hand through pinned memory, and `host` never
 * loads the driver. Rank 0 prints "ready" with the CUDA libraries in the process, and then for each case its name
 * and the median in microseconds, or "wrong". After LIMIT seconds in one case it prints "slow" and ends the job.
 *
 * Every word of the receive buffer is checked after the first step, and with other data after the last. */
#define _GNU_SOURCE
#include <link.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda.h"

#define WORLD MPI_COMM_WORLD
#define CAPACITY (256L << 20) /* bytes in each device buffer, before the guard */
#define GUARD 64              /* floats after the data, which must stay blank */
#define CHUNK (1L << 18)      /* floats filled or checked at once */
#define BLANK -1.0f
#define WINDOW 16
#define TIME_S 0.1
#define BATCH_S 0.001
#define SAMPLES 1000

static int rank, size, peer, is_staged, seed;
static char *device_out, *device_in, *pinned_out, *pinned_in;
static float *chunk;

/* The case in hand. */
static struct {
    long bytes;      /* of a message or block */
    long span;       /* bytes in use in each buffer */
    long staged;     /* bytes in use in each pinned buffer */
    int messages;    /* the time of a step is divided by this */
    int is_on_host;  /* or else on the device */
    char *out, *in;
    MPI_Datatype type;
    char *is_sent;   /* for each double in the span of a derived type */
    int whole[3], part[3], start[3];
} it;

/* What a rank sends. Sums of these are exact on up to 16 ranks. */
static inline float value(int sender, long i) {
    return (int)((((unsigned)i + 7919u * sender + 104729u * seed) * 2654435761u) >> 12);
}

/* Each returns the address to give MPI, but `received`, which ends the staging. */
static char *sending(long offset, long bytes) {
    if (!is_staged) return it.out + offset;
    CUDA(cuMemcpyDtoH_v2, pinned_out + offset, it.out + offset, bytes);
    return pinned_out + offset;
}

static char *receiving(long offset) { return (is_staged ? pinned_in : it.in) + offset; }

static void received(long offset, long bytes) {
    if (is_staged) CUDA(cuMemcpyHtoD_v2, it.in + offset, pinned_in + offset, bytes);
}

static void copy(void) {
    if (rank != 0) return;
    CUDA(cuMemcpyDtoD_v2, it.in, it.out, it.bytes);
    CUDA(cuCtxSynchronize);
}

static void pingpong(void) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            MPI_Send(sending(0, it.bytes), it.bytes, MPI_BYTE, peer, 0, WORLD);
        } else {
            MPI_Recv(receiving(0), it.bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            received(0, it.bytes);
        }
    }
}

static void stream(void) {
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) MPI_Isend(sending(i * it.bytes, it.bytes), it.bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(receiving(i * it.bytes), it.bytes, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    }
    for (int i = 0; i < WINDOW; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        if (rank == 1) received(i * it.bytes, it.bytes);
    }
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
}

static void exchange(void *out, void *in, int count, MPI_Datatype type) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, count, type, peer, 0, WORLD, &requests[0]);
    MPI_Isend(out, count, type, peer, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

/* By hand, one 3-D copy packs the box. */
static void box_halo(void) {
    if (!is_staged) return exchange(it.out, it.in, 1, it.type);
    size_t width = 8L * it.part[2];
    struct side packed = {.memory = HOST_MEMORY, .host = pinned_out, .pitch = width, .height = it.part[1]};
    struct side array = {8L * it.start[2], it.start[1], it.start[0], .memory = DEVICE_MEMORY,
                         .device = it.out, .pitch = 8L * it.whole[2], .height = it.whole[1]};
    CUDA(cuMemcpy3D_v2, &(struct copy3d){array, packed, width, it.part[1], it.part[0]});
    exchange(pinned_out, pinned_in, it.staged, MPI_BYTE);
    packed.host = pinned_in, array.device = it.in;
    CUDA(cuMemcpy3D_v2, &(struct copy3d){packed, array, width, it.part[1], it.part[0]});
}

/* By hand, both arrays go to the host whole, since the gaps must survive. */
static void indexed_halo(void) {
    if (is_staged) CUDA(cuMemcpyDtoH_v2, pinned_in, it.in, it.span);
    exchange(sending(0, it.span), receiving(0), 1, it.type);
    received(0, it.span);
}

static void allreduce(void) {
    MPI_Allreduce(sending(0, it.span), receiving(0), it.span / 4, MPI_FLOAT, MPI_SUM, WORLD);
    received(0, it.span);
}

static void alltoall(void) {
    MPI_Alltoall(sending(0, it.span), it.bytes, MPI_BYTE, receiving(0), it.bytes, MPI_BYTE, WORLD);
    received(0, it.span);
}

/* What each step leaves in float `i` of the receive buffer. */
static float copied(long i) { return rank == 0 ? value(0, i) : BLANK; }
static float swapped(long i) { return value(peer, i); }
static float streamed(long i) { return rank == 1 ? value(0, i) : BLANK; }
static float scattered(long i) { return it.is_sent[i / 2] ? value(peer, i) : BLANK; }

static float summed(long i) {
    float sum = 0;
    for (int sender = 0; sender < size; sender++) sum += value(sender, i);
    return sum;
}

static float transposed(long i) {
    long block = it.bytes / 4;
    return value(i / block, rank * block + i % block);
}

static void two_way(long n) { it.messages = 2; }
static void windowed(long n) { it.messages = WINDOW, it.span = it.staged = WINDOW * n; }
static void for_each_rank(long n) { it.span = it.staged = size * n; }

/* The first inner layer across `axis`, in `depth` planes of n by n doubles with a border of ghost cells. */
static void box(int depth, int n, int axis) {
    for (int d = 0; d < 3; d++) {
        it.whole[d] = d == 0 ? depth : n;
        it.start[d] = it.whole[d] > 1;
        it.part[d] = d == axis || it.whole[d] == 1 ? 1 : n - 2;
    }
    it.span = 8L * depth * n * n;
    it.staged = 8L * it.part[0] * it.part[1] * it.part[2];
    it.is_sent = calloc(it.span / 8, 1);
    for (long z = it.start[0]; z < it.start[0] + it.part[0]; z++)
        for (long y = it.start[1]; y < it.start[1] + it.part[1]; y++)
            memset(it.is_sent + (z * n + y) * n + it.start[2], 1, it.part[2]);
    MPI_Type_create_subarray(3, it.whole, it.part, it.start, MPI_ORDER_C, MPI_DOUBLE, &it.type);
}

static void column(long n) { box(1, n, 2); }
static void xface(long n) { box(n, n, 2); }
static void yface(long n) { box(n, n, 1); }
static void zface(long n) { box(n, n, 0); }

/* n blocks of 1 to 8 doubles, with gaps of 1 to 16. */
static void irregular(long n) {
    int *lengths = malloc(n * sizeof(int)), *starts = malloc(n * sizeof(int)), end = 0;
    it.is_sent = calloc(n, 8 + 16);
    srandom(1);
    for (long i = 0; i < n; i++) {
        starts[i] = end + 1 + random() % 16;
        lengths[i] = 1 + random() % 8;
        memset(it.is_sent + starts[i], 1, lengths[i]);
        end = starts[i] + lengths[i];
    }
    it.span = it.staged = 8L * end;
    MPI_Type_indexed(n, lengths, starts, MPI_DOUBLE, &it.type);
    free(lengths), free(starts);
}

#define HOST_BYTES 4096
static char *stack_memory, *mapped_memory;

static void on_host(char *memory) {
    it.messages = 2, it.is_on_host = 1;
    it.out = memory, it.in = memory + HOST_BYTES;
}

static void on_stack(long n) { on_host(stack_memory); }
static void in_mapping(long n) { on_host(mapped_memory); }

static const struct kind {
    const char *name;
    void (*prepare)(long n), (*step)(void);
    float (*expected)(long i);
} KINDS[] = {
    {"copy", NULL, copy, copied},
    {"pingpong", two_way, pingpong, swapped},
    {"stack", on_stack, pingpong, swapped},
    {"mmap", in_mapping, pingpong, swapped},
    {"stream", windowed, stream, streamed},
    {"column", column, box_halo, scattered},
    {"xface", xface, box_halo, scattered},
    {"yface", yface, box_halo, scattered},
    {"zface", zface, box_halo, scattered},
    {"indexed", irregular, indexed_halo, scattered},
    {"allreduce", NULL, allreduce, summed},
    {"alltoall", for_each_rank, alltoall, transposed},
    {NULL},
};

static long least(long a, long b) { return a < b ? a : b; }

static void store(char *buffer, long at, long count) {
    if (it.is_on_host) memcpy(buffer + 4 * at, chunk, 4 * count);
    else CUDA(cuMemcpyHtoD_v2, buffer + 4 * at, chunk, 4 * count);
}

static void fill(void) {
    long floats = it.span / 4 + GUARD;
    seed++;
    for (long at = 0; at < floats; at += CHUNK) {
        long count = least(CHUNK, floats - at);
        for (long i = 0; i < count; i++) chunk[i] = value(rank, at + i);
        store(it.out, at, count);
    }
    for (long i = 0; i < least(CHUNK, floats); i++) chunk[i] = BLANK;
    for (long at = 0; at < floats; at += CHUNK) store(it.in, at, least(CHUNK, floats - at));
    if (!it.is_on_host) CUDA(cuCtxSynchronize);
}

static int is_right(const struct kind *kind) {
    long floats = it.span / 4;
    int holds = 1, all_hold;
    for (long at = 0; at < floats + GUARD; at += CHUNK) {
        long count = least(CHUNK, floats + GUARD - at);
        if (it.is_on_host) memcpy(chunk, it.in + 4 * at, 4 * count);
        else CUDA(cuMemcpyDtoH_v2, chunk, it.in + 4 * at, 4 * count);
        for (long i = 0; i < count; i++) holds &= chunk[i] == (at + i < floats ? kind->expected(at + i) : BLANK);
    }
    MPI_Allreduce(&holds, &all_hold, 1, MPI_INT, MPI_MIN, WORLD);
    return all_hold;
}

/* The slowest rank's seconds. */
static double time_steps(const struct kind *kind, long steps) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), slowest;
    for (long i = 0; i < steps; i++) kind->step();
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return slowest;
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* A case with long steps gets five times as long to reach three samples. */
static double median_step(const struct kind *kind) {
    double samples[SAMPLES], total = 0;
    int count = 0;
    for (long steps = 1; count < SAMPLES && total < (count < 3 ? 5 * TIME_S : TIME_S);) {
        double seconds = time_steps(kind, steps);
        samples[count++] = seconds / steps;
        total += seconds;
        if (seconds < BATCH_S) steps *= 2;
    }
    qsort(samples, count, sizeof *samples, ascending);
    return samples[(count - 1) / 2];
}

static void pin(long bytes) {
    static long pinned;
    if (bytes <= pinned) return;
    if (pinned) CUDA(cuMemFreeHost, pinned_out);
    CUDA(cuMemHostAlloc, (void **)&pinned_out, 2 * bytes, 0);
    pinned_in = pinned_out + bytes, pinned = bytes;
}

static const struct kind *prepare(const char *name) {
    char word[16] = "", unit = 0;
    long n = 0;
    sscanf(name, "%15[a-z]-%ld%c", word, &n, &unit);
    n <<= unit == 'm' ? 20 : unit == 'k' ? 10 : 0;
    const struct kind *kind = KINDS;
    while (kind->name && strcmp(kind->name, word)) kind++;
    it = (typeof(it)){n, n, n, .messages = 1, .out = device_out, .in = device_in};
    if (n > 0 && kind->prepare) kind->prepare(n);
    if (n <= 0 || !kind->name || !it.out || it.span > (it.is_on_host ? HOST_BYTES - 4 * GUARD : CAPACITY)) {
        fprintf(stderr, "%s cannot be run\n", name);
        MPI_Abort(WORLD, 2);
    }
    if (it.is_sent) MPI_Type_commit(&it.type);
    if (is_staged) pin(it.staged);
    return kind;
}

static char last_words[64];

static void give_up(int signal) { _exit(write(1, last_words, strlen(last_words)) < 0 ? 1 : 3); }

static void run(const char *name, int limit) {
    const struct kind *kind = prepare(name);
    snprintf(last_words, sizeof last_words, "%s slow\n", name);
    fill();
    if (rank == 0) alarm(limit);
    time_steps(kind, 1);
    int holds = is_right(kind);
    fill();
    double seconds = median_step(kind);
    holds &= is_right(kind);
    alarm(0);
    if (rank == 0 && holds) printf("%s %.4f\n", name, seconds / it.messages * 1e6);
    if (rank == 0 && !holds) printf("%s wrong\n", name);
    fflush(stdout);
    if (it.is_sent) MPI_Type_free(&it.type), free(it.is_sent);
}

static int print_if_cuda(struct dl_phdr_info *library, size_t bytes, void *unused) {
    const char *name = basename(library->dlpi_name);
    if (strstr(name, "cuda") && !strstr(name, "icudata")) printf(" %.*s", (int)strcspn(name, "."), name);
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 4) return fprintf(stderr, "usage: cases device|staged|host LIMIT KIND-SIZE...\n"), 2;
    is_staged = !strcmp(argv[1], "staged");
    if (strcmp(argv[1], "host")) {
        /* Open MPI looks for the context as it starts. */
        start_context(atoi(getenv("OMPI_COMM_WORLD_LOCAL_RANK") ?: getenv("MPI_LOCALRANKID") ?: "0"));
        CUDA(cuMemAlloc_v2, (void **)&device_out, CAPACITY + 4 * GUARD);
        CUDA(cuMemAlloc_v2, (void **)&device_in, CAPACITY + 4 * GUARD);
        CUDA(cuMemHostAlloc, (void **)&chunk, 4 * CHUNK, 0);
    } else {
        chunk = malloc(4 * CHUNK);
    }
    _Alignas(64) char frame[2 * HOST_BYTES];
    stack_memory = frame;
    mapped_memory = mmap(NULL, 2 * HOST_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = rank ^ 1;
    signal(SIGALRM, give_up);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        /* A library may have left a line unfinished. */
        printf("\nready");
        dl_iterate_phdr(print_if_cuda, NULL);
        printf("\n");
        fflush(stdout);
    }
    for (int i = 3; i < argc; i++) run(argv[i], atoi(argv[2]));
    MPI_Finalize();
}
