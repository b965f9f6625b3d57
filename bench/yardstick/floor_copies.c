/* What the machine allows on the long and the crowded cases of cases.c, with no MPI: pinned processes that copy
 * through rings in shared memory, and match and check nothing.
 *
 *   floor_copies RANKS NAME    prints "NAME MICROSECONDS" for the best of several ways to copy
 *
 * It needs x86-64 with AVX2. */
#define _GNU_SOURCE
#include <immintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LINE 8 /* doubles per cache line */
#define LARGEST_RING (1 << 18)
#define LEAST_CHUNK 512
#define WINDOW 64
#define SPARES 8
#define AHEAD 256 /* doubles */

typedef struct { _Alignas(128) _Atomic long value; double *chunk; } Word;

/* One for each sender. Chunks are numbered from 1, and lengths are in doubles. */
static struct Ring {
    Word written[LARGEST_RING / LEAST_CHUNK], read[LARGEST_RING / LEAST_CHUNK];
    _Alignas(4096) double data[LARGEST_RING], spares[SPARES][4096];
} *rings;

static struct {
    Word arrivals, slowest;
} *shared;

/* With SWAP, a rank writes where it has last read, for those lines are in its cache. */
enum { PLAIN, BYPASS = 1, FOUR_STREAMS = 2, STRING = 3, PREFETCHING = 4, SWAP = 5 };
static struct Way { long chunk; int in, out; } way;
static const struct Way WAYS[] = {
    {4096, PLAIN, PLAIN}, {512, PLAIN, PLAIN}, {4096, BYPASS, FOUR_STREAMS}, {4096, FOUR_STREAMS, BYPASS},
    {4096, STRING, STRING}, {1024, STRING, PREFETCHING}, {4096, BYPASS, PREFETCHING}, {4096, STRING, BYPASS},
    {1024, SWAP, PREFETCHING}, {2048, SWAP, PLAIN}, {4096, SWAP, PLAIN}, {4096, SWAP, BYPASS},
};

static int rank, size, is_crowded;
static long depth, sent, received, barriers;
static double *out, *in, **spares, **spares_end;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void await(Word *word, long least) {
    while (atomic_load_explicit(&word->value, memory_order_acquire) < least)
        if (is_crowded) sched_yield();
}

static void post(Word *word, long value) { atomic_store_explicit(&word->value, value, memory_order_release); }

static void barrier(long n, long step) {
    shared->arrivals.value++;
    await(&shared->arrivals, ++barriers * size);
}

/* Stores whole cache lines, between two ends that may overlap them. */
static void copy(double *to, const double *from, long n, int how) {
    long head = -(unsigned long)to % 64 / 8, most = (n - head) & ~63L;
    if (head) memcpy(to, from, 64);
    long part = how == FOUR_STREAMS ? most / 4 : how == STRING ? 0 : most;
    if (how == STRING) {
        void *target = to + head;
        const void *source = from + head;
        long bytes = most * sizeof *to;
        __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(bytes) : : "memory");
    }
    for (long start = head; start < head + part; start += 16)
        for (long i = start; i < head + most; i += part) {
            if (how == PREFETCHING && i + AHEAD < n) __builtin_prefetch(from + i + AHEAD), __builtin_prefetch(from + i + AHEAD + LINE);
            if (how == BYPASS)
                for (int j = 0; j < 16; j += 4) _mm256_stream_pd(to + i + j, _mm256_loadu_pd(from + i + j));
            else
                for (int j = 0; j < 16; j += 4) _mm256_store_pd(to + i + j, _mm256_loadu_pd(from + i + j));
            __asm__ volatile(""); /* or it becomes a call of memcpy */
        }
    memcpy(to + head + most, from + head + most, (n - head - most) * sizeof *to);
    if (how == BYPASS) _mm_sfence();
}

/* Two copies in one loop. */
static void replace(double *to, double *held, const double *from, long n) {
    int bypasses = way.out == BYPASS;
    for (long i = 0; i < n; i += 2) {
        __m128d arriving = _mm_load_pd(held + i);
        _mm_store_pd(held + i, _mm_load_pd(from + i));
        bypasses ? _mm_stream_pd(to + i, arriving) : _mm_store_pd(to + i, arriving);
    }
    _mm_sfence();
}

static void send(const double *from, long n, long stride) {
    for (long done = 0; done < n; done += way.chunk, sent++) {
        long place = sent & (depth - 1), count = n < way.chunk ? n : way.chunk;
        double *chunk = spares_end > spares ? *--spares_end : rings[rank].data + place * way.chunk;
        await(&rings[rank].read[place], sent + 1 - depth);
        if (stride == 1) copy(chunk, from + done, count, way.in);
        else for (long i = 0; i < count; i++) chunk[i] = from[(done + i) * stride];
        rings[rank].written[place].chunk = chunk;
        post(&rings[rank].written[place], sent + 1);
    }
}

/* In every case, the next chunk for this rank has the next number, whoever sends it. */
static void receive(int sender, double *to, long n, long stride, const double *addend) {
    for (long done = 0; done < n; done += way.chunk, received++) {
        long place = received & (depth - 1), count = n < way.chunk ? n : way.chunk;
        await(&rings[sender].written[place], received + 1);
        double *chunk = rings[sender].written[place].chunk;
        if (chunk != rings[sender].data + place * way.chunk) *spares_end++ = chunk;
        if (addend)
            for (long i = 0; i < count; i += 4)
                _mm256_storeu_pd(to + done + i, _mm256_load_pd(chunk + i) + _mm256_loadu_pd(addend + done + i));
        else if (stride == 1) copy(to + done, chunk, count, way.out);
        else for (long i = 0; i < count; i++) to[(done + i) * stride] = chunk[i];
        post(&rings[sender].read[place], received + 1);
    }
}

static void fill(double *buf, long n, double value) {
    for (long i = 0; i < n; i += LINE) buf[i] = value;
}

static void expect(const double *buf, long n, double value) {
    int holds = 1;
    for (long i = 0; i < n; i += LINE) holds &= buf[i] == value;
    if (!holds) abort();
}

static void round_trip(long n, long stride, long step) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            fill(out, n * stride, step);
            send(out, n, stride);
        } else {
            receive(sender, in, n, stride, NULL);
            expect(in, n * stride, step);
        }
    }
}

static void pingpong(long n, long step) { round_trip(n, 1, step); }
static void column(long n, long step) { round_trip(n, 4, step); }

static void stream(long n, long step) {
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) {
            fill(out + i * n, n, step + i);
            send(out + i * n, n, 1);
        } else {
            receive(0, in + i * n, n, 1, NULL);
        }
    }
    if (rank == 1)
        for (int i = 0; i < WINDOW; i++) expect(in + i * n, n, step + i);
    barrier(0, 0);
}

static void halo(long n, long step) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    fill(out, 2 * n, step + rank);
    send(out, 2 * n, 1);
    receive(left, in, n, 1, NULL);
    receive(right, in + n, n, 1, NULL);
    expect(in, n, step + left);
    expect(in + n, n, step + right);
}

/* Two ranks trade the starts of their rings, and each overwrites what it reads there. */
static double *trade(void) {
    post(&rings[rank].written[0], ++sent);
    await(&rings[!rank].written[0], sent);
    return rings[rank ^ sent % 2].data;
}

static void reduce_in_place(long half, long ours, long theirs) {
    long chunk = 2 * way.chunk;
    double *held = rings[rank ^ sent % 2].data;
    copy(held, out + theirs, chunk, PLAIN);
    for (long done = 0; done < half; done += chunk) {
        held = trade();
        for (long i = 0; i < chunk; i += 4) {
            __m256d sum = _mm256_load_pd(held + i) + _mm256_loadu_pd(out + ours + done + i);
            _mm256_store_pd(held + i, sum);
            _mm256_storeu_pd(in + ours + done + i, sum);
        }
        held = trade();
        if (done + chunk < half) replace(in + theirs + done, held, out + theirs + done + chunk, chunk);
        else copy(in + theirs + done, held, chunk, PLAIN);
    }
}

static void allreduce(long n, long step) {
    long half = n / 2, ours = rank * half, theirs = !rank * half;
    fill(out, n, step + rank);
    if (way.in == SWAP) {
        reduce_in_place(half, ours, theirs);
    } else {
        send(out + theirs, half, 1);
        receive(!rank, in + ours, half, 1, out + ours);
        send(in + ours, half, 1);
        receive(!rank, in + theirs, half, 1, NULL);
    }
    expect(in, n, 2 * step + 1);
}

static void bcast(long n, long step) {
    if (rank == step % 2) {
        fill(in, n, step);
        send(in, n, 1);
    } else {
        receive(!rank, in, n, 1, NULL);
    }
    expect(in, n, step);
}

/* Each round passes two blocks on. Whoever reads one from a ring writes the next in its place, in the same loop. */
static void swap_blocks(long n) {
    static int shifts[2]; /* of the rings in which each rank holds a place */
    for (int distance = 1; distance < size + 2; distance++) {
        int place = distance % 2, before = distance - 2;
        if (place && before > 0) barrier(0, 0);
        if (before > 0) shifts[place] = (shifts[place] + size - before) % size;
        double *held = rings[(rank + shifts[place]) % size].data + place * n;
        double *to = in + (rank + size - before) % size * n, *from = out + (rank + distance) % size * n;
        if (before <= 0 && distance < size) copy(held, from, n, FOUR_STREAMS);
        if (before > 0 && distance >= size) copy(to, held, n, PLAIN);
        if (before > 0 && distance < size) replace(to, held, from, n);
    }
}

static void alltoall(long n, long step) {
    fill(out, n * size, step + rank);
    copy(in + rank * n, out + rank * n, n, way.in == STRING ? STRING : PLAIN);
    if (way.in == SWAP) swap_blocks(n);
    for (int distance = 1; distance < size && way.in != SWAP; distance++) {
        int to = (rank + distance) % size, from = (rank + size - distance) % size;
        send(out + to * n, n, 1);
        receive(from, in + from * n, n, 1, NULL);
    }
    for (int from = 0; from < size; from++) expect(in + from * n, n, step + from);
}

static const struct Case {
    const char *name;
    void (*step)(long n, long step);
    long n, ops;
} CASES[] = {
    {"pingpong-1k", pingpong, 128, 2},       {"pingpong-16k", pingpong, 2048, 2},
    {"pingpong-256k", pingpong, 1 << 15, 2}, {"pingpong-16m", pingpong, 1 << 21, 2},
    {"stream-64k", stream, 8192, WINDOW},    {"column-256k", column, 1 << 15, 2},
    {"halo-32k", halo, 4096, 1},             {"allreduce-1m", allreduce, 1 << 17, 1},
    {"bcast-1m", bcast, 1 << 17, 1},         {"alltoall-64k", alltoall, 8192, 1},
    {"barrier", barrier, 0, 1},              {"allreduce-8", barrier, 0, 1},
};

/* The seconds that rank 0 takes, on every rank. */
static double time_batch(const struct Case *it, long batch) {
    static long step;
    barrier(0, 0);
    double start = now();
    for (long i = 0; i < batch; i++) it->step(it->n, step++);
    barrier(0, 0);
    if (rank == 0) post(&shared->slowest, (now() - start) * 1e9);
    barrier(0, 0);
    return shared->slowest.value / 1e9;
}

/* A new chunk size starts the rings afresh. */
static void choose(struct Way next) {
    barrier(0, 0);
    memset(rings[rank].written, 0, sizeof rings[rank].written);
    memset(rings[rank].read, 0, sizeof rings[rank].read);
    way = next;
    depth = (is_crowded ? LARGEST_RING / 16 : LARGEST_RING) / way.chunk;
    sent = received = 0;
    for (spares_end = spares; way.in == SWAP && spares_end < spares + SPARES; spares_end++)
        *spares_end = rings[rank].spares[spares_end - spares];
}

/* Tries each way briefly, and times the best as cases.c does. */
static double measure(const struct Case *it) {
    long batch = 2;
    double least = 1e9, took[3];
    struct Way best = WAYS[0];
    choose(best);
    while (time_batch(it, batch) < 0.01) batch *= 2;
    for (size_t i = 0; i < sizeof WAYS / sizeof *WAYS; i++) {
        choose(WAYS[i]);
        time_batch(it, batch / 2); /* Each way leaves the rings' lines in other caches. */
        double trial = time_batch(it, batch);
        if (trial < least) least = trial, best = way;
    }
    choose(best);
    for (int i = 0; i < 3; i++) took[i] = time_batch(it, 4 * batch);
    double low = took[0] < took[1] ? took[0] : took[1], high = took[0] + took[1] - low;
    return (took[2] < low ? low : took[2] > high ? high : took[2]) / (4 * batch) / it->ops * 1e6;
}

/* Neighbouring ranks share a CPU. */
static void pin(void) {
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    is_crowded = size > CPU_COUNT(&allowed);
    int place = is_crowded ? rank * CPU_COUNT(&allowed) / size : rank;
    CPU_ZERO(&own);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && place-- == 0) CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

int main(int argc, char **argv) {
    if (argc != 3 || (size = atoi(argv[1])) < 2) return fputs("usage: floor_copies RANKS NAME\n", stderr), 2;
    const struct Case *it = NULL;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        if (!strcmp(argv[2], CASES[i].name)) it = &CASES[i];
    if (!it) return 0;
    rings = mmap(0, size * sizeof *rings, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (rings == MAP_FAILED || shared == MAP_FAILED) return perror("mmap"), 1;
    for (int other = 1; other < size && rank == 0; other++)
        if (fork() == 0) rank = other;
    pin();
    long room = size > 256 ? 8192L * size : 1 << 21;
    spares = calloc(SPARES * size, sizeof *spares);
    out = calloc(room, sizeof *out);
    in = calloc(room, sizeof *in);
    double result = measure(it);
    if (rank == 0) printf("%s %.4f\n", it->name, result);
    while (wait(0) > 0) {}
}
