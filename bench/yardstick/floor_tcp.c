/* What the kernel allows on the long TCP cases of cases.c, with no MPI: two pinned processes and a polled socket.
 *
 *   floor_tcp NAME    prints "NAME MICROSECONDS" for the best of several sizes of write
 */
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LINE 8 /* doubles per cache line */
#define WINDOW 64

static int rank, sock;
static long piece;
static double *out, *in;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static long moved(long result) {
    if (result == 0 || (result < 0 && errno != EAGAIN)) perror("socket"), exit(1);
    return result < 0 ? 0 : result;
}

/* Sends and receives that many doubles at once. */
static void trade(const double *from, long sending, double *to, long receiving) {
    for (long sent = 0, got = 0; sent < 8 * sending || got < 8 * receiving;) {
        long rest = 8 * sending - sent;
        if (rest) sent += moved(send(sock, (const char *)from + sent, rest < piece ? rest : piece, MSG_DONTWAIT));
        if (got < 8 * receiving) got += moved(recv(sock, (char *)to + got, 8 * receiving - got, MSG_DONTWAIT));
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

static void pingpong(long n, long step) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) fill(out, n, step), trade(out, n, NULL, 0);
        else trade(NULL, 0, in, n), expect(in, n, step);
    }
}

static void stream(long n, long step) {
    for (int i = 0; i < WINDOW && rank == 0; i++) {
        fill(out + i * n, n, step + i);
        /* Messages share a write if it is longer than one. */
        long together = piece > 8 * n ? piece / 8 / n : 1;
        if ((i + 1) % together == 0) trade(out + (i + 1 - together) * n, together * n, NULL, 0);
    }
    if (rank == 1) trade(NULL, 0, in, WINDOW * n);
    for (int i = 0; i < WINDOW && rank == 1; i++) expect(in + i * n, n, step + i);
    trade(out, rank, in, !rank);
}

static void allreduce(long n, long step) {
    long half = n / 2, ours = rank * half, theirs = !rank * half;
    fill(out, n, step + rank);
    trade(out + theirs, half, in + ours, half);
    for (long i = ours; i < ours + half; i++) in[i] += out[i];
    trade(in + ours, half, in + theirs, half);
    expect(in, n, 2 * step + 1);
}

static const struct Case {
    const char *name;
    void (*step)(long n, long step);
    long n, ops;
} CASES[] = {
    {"pingpong-256k", pingpong, 1 << 15, 2}, {"stream-64k", stream, 8192, WINDOW}, {"allreduce-1m", allreduce, 1 << 17, 1},
};

/* The seconds that the slower process takes. */
static double time_batch(const struct Case *it, long batch) {
    static long step;
    double start = now();
    for (long i = 0; i < batch; i++) it->step(it->n, step++);
    double mine = now() - start, theirs;
    trade(&mine, 1, &theirs, 1);
    return mine > theirs ? mine : theirs;
}

/* Tries each size briefly, and times the best as cases.c does. */
static double measure(const struct Case *it) {
    long batch = 2, best = piece = 1 << 20;
    double least = 1e9, took[3];
    while (time_batch(it, batch) < 0.01) batch *= 2;
    for (; piece >= 1 << 16; piece /= 2) {
        double trial = time_batch(it, batch);
        if (trial < least) least = trial, best = piece;
    }
    piece = best;
    for (int i = 0; i < 3; i++) took[i] = time_batch(it, 4 * batch);
    double low = took[0] < took[1] ? took[0] : took[1], high = took[0] + took[1] - low;
    return (took[2] < low ? low : took[2] > high ? high : took[2]) / (4 * batch) / it->ops * 1e6;
}

static void pin(void) {
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == rank) CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: floor_tcp NAME\n", stderr), 2;
    const struct Case *it = NULL;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        if (!strcmp(argv[1], CASES[i].name)) it = &CASES[i];
    if (!it) return 0;
    int on = 1, listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    if (bind(listener, (void *)&address, length) || listen(listener, 1)) return perror("listen"), 1;
    getsockname(listener, (void *)&address, &length);
    rank = fork() == 0;
    pin();
    sock = rank ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, 0, 0);
    if (rank && connect(sock, (void *)&address, length)) return perror("connect"), 1;
    setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* Whole pages, for on AMD's Zen the kernel copies slowly to an address just above the source. */
    out = aligned_alloc(4096, 8 << 21);
    in = aligned_alloc(4096, 8 << 21);
    memset(out, 0, 8 << 21);
    double result = measure(it);
    if (rank == 0) printf("%s %.4f\n", it->name, result), wait(0);
}
