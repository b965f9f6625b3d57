/* Rank 1 crashes in the way that the argument names. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noipa))

static volatile sig_atomic_t taken;
static int *volatile nowhere = (int *)8;
static void (*volatile no_function)(void);

KEPT void *culprit(void *unused) {
    *nowhere = 1; /* culprit */
    return unused;
}

KEPT int bottomless(int depth) {
    volatile char frame[256] = {0};
    return depth < 0 ? 0 : bottomless(depth + 1) + frame[0];
}

static void count(int signal) { taken += signal == SIGUSR1; }

static void raise_again(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static void *idle(void *unused) { return unused; }

static void in_thread(void *(*work)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL)) exit(2);
}

/* As a program does that starts a debugger on itself. */
static int child_can_attach(void) {
    int status;
    pid_t parent = getpid(), child = fork();
    for (int tries = 0; child == 0; tries++) {
        if (ptrace(PTRACE_SEIZE, parent, 0, 0) == 0 || tries == 1000) _exit(tries == 1000);
        usleep(10000);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define CASE(name) if (rank == 1 && strcmp(argv[1], name) == 0)
    CASE("store") culprit(NULL);
    CASE("thread") in_thread(culprit);
    CASE("abort") abort();
    CASE("pointer") no_function();
    CASE("overflow") bottomless(0);
    CASE("handler") signal(SIGSEGV, raise_again), culprit(NULL);
    CASE("fork") printf("%d\n", child_can_attach());
    CASE("signals") {
        signal(SIGUSR1, count);
        for (int turn = 0; turn < 700; turn++) raise(SIGUSR1), in_thread(idle);
        printf("%d\n", taken);
    }
    if (strcmp(argv[1], "all") == 0) culprit(NULL);
    if (strcmp(argv[1], "input") == 0) {
        printf("%d\n", getpid()), fflush(stdout);
        getchar();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    CASE("late") culprit(NULL);
    return 0;
}
