/* Programs that hang, and programs that only seem to. */
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int number;

static void ring(void) {
    MPI_Recv(&number, 1, MPI_INT, (rank + 1) % size, 7, WORLD, MPI_STATUS_IGNORE); /* ring */
}

static void head_to_head(void) {
    static char data[4 << 20];
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_set_name(comm, "a\033[2J\"b");
    MPI_Send(data, sizeof data, MPI_CHAR, rank, 3, comm);
}

static void unnamed(void) {
    MPI_Comm comms[2];
    MPI_Comm_dup(WORLD, &comms[0]); /* unnamed */
    MPI_Comm_split(WORLD, 0, rank, &comms[1]);
    MPI_Barrier(comms[rank]);
}

static void each_in_its_own_way(void) {
    MPI_Request request;
    for (int round = 0; round < 20; round++) MPI_Barrier(WORLD);
    if (rank == 0) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Issend(&number, 1, MPI_INT, 2, 5, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void peer_finalises(void) {
    if (rank == 0) ring();
}

static void each_takes_the_other_for_root(void) { MPI_Bcast(&number, 1, MPI_INT, 1 - rank, WORLD); }

static void *receive(void *unused) { return ring(), unused; }

static void all_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, receive, NULL);
    ring();
}

/* The rest go on once the file `go` exists. */
static void *send_later(void *unused) {
    puts("ready"), fflush(stdout);
    while (access("go", F_OK)) usleep(10000);
    for (int other = 1; other < size; other++) MPI_Send(&number, 1, MPI_INT, other, 7, WORLD);
    return unused;
}

static void computing(void) {
    if (rank == 0) send_later(NULL);
    else MPI_Recv(&number, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

static volatile sig_atomic_t is_told;

static void tell(int signal) { is_told = signal; }

__attribute__((noinline)) static void spin(void) {
    while (!is_told) {}
}

/* Rank 1 computes until it gets SIGUSR1, and the later ones until they get it from rank 1. */
static void spinning(void) {
    int processes[4], own = getpid();
    signal(SIGUSR1, tell);
    MPI_Allgather(&own, 1, MPI_INT, processes, 1, MPI_INT, WORLD);
    if (rank > 0) spin();
    for (int other = 2; other < size && rank == 1; other++) kill(processes[other], SIGUSR1);
    computing();
}

static void pass_round(void) {
    ring();
    if (rank == 1) MPI_Send(&number, 1, MPI_INT, 0, 7, WORLD);
}

/* Rank 1 is stopped in its receive, with its message there. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 0) {
        usleep(200000), kill(pid, SIGSTOP), usleep(50000);
        MPI_Send(&number, 1, MPI_INT, 1, 7, WORLD);
        if (fork() == 0) size = 0, send_later(NULL), kill(pid, SIGCONT), _exit(0);
    }
    pass_round();
}

static void open_port(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), puts("ready"), fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
}

static void leave(int signal) { _exit(signal); }

static void alarmed(void) {
    signal(SIGALRM, leave), alarm(1000);
    puts("ready"), fflush(stdout);
    ring();
}

static void with_queues(void) {
    MPI_Request request;
    if (rank == 0) MPI_Send(&number, 1, MPI_INT, 1, 99, WORLD);
    if (rank == 1) MPI_Irecv(&number, 1, MPI_INT, 0, 98, WORLD, &request);
    MPI_Barrier(WORLD);
    computing();
    if (rank == 1) MPI_Cancel(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 has no receive for the one send, and rank 0 never starts the other. */
static void unmatched_partitions(void) {
    MPI_Request request;
    MPI_Precv_init(NULL, 1, 0, MPI_INT, 1 - rank, 9, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void partitions(void) {
    static char data[1 << 20];
    MPI_Request request, unused;
    if (rank == 0) {
        MPI_Psend_init(data, 1, sizeof data, MPI_CHAR, 1, 8, WORLD, MPI_INFO_NULL, &request);
        MPI_Psend_init(data, 1, sizeof data, MPI_CHAR, 1, 9, WORLD, MPI_INFO_NULL, &unused);
    } else {
        MPI_Precv_init(data, 1, sizeof data, MPI_CHAR, 0, 9, WORLD, MPI_INFO_NULL, &request);
    }
    MPI_Start(&request);
    if (rank == 0) MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(ring), CASE(head_to_head), CASE(each_in_its_own_way), CASE(peer_finalises),
     CASE(each_takes_the_other_for_root), CASE(all_threads), CASE(computing), CASE(stopped),
     CASE(open_port), CASE(alarmed), CASE(with_queues), CASE(partitions), CASE(unmatched_partitions),
     CASE(spinning), CASE(unnamed))
