/* Rank 1 crashes in the way that the argument names. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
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

static void give_up(int signal) { abort(); }

/* Whether a wait that no signal may restart lasts, when the command has sent one that we ignore. */
static int sleeps_through(const char *command) {
    struct epoll_event event;
    FILE *child = command ? popen(command, "w") : NULL;
    if (!child) puts("asleep"), fflush(stdout);
    return epoll_wait(epoll_create1(0), &event, 1, 500) == 0;
}

static void *idle(void *unused) { return unused; }

static void in_thread(void *(*work)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL)) exit(2);
}

static void *misuse(void *unused) {
    usleep(100000);
    MPI_Send(NULL, 0, MPI_INT, 0, -5, MPI_COMM_WORLD);
    MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    return unused;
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
    int rank, level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define CASE(name) if (rank == 1 && strcmp(argv[1], name) == 0)
    CASE("store") culprit(NULL);
    CASE("thread") in_thread(culprit);
    CASE("abort") abort();
    CASE("pointer") no_function();
    CASE("overflow") bottomless(0);
    CASE("handler") signal(SIGSEGV, raise_again), culprit(NULL);
    CASE("last_words") signal(SIGSEGV, give_up), culprit(NULL);
    CASE("child") printf("%d\n", sleeps_through("sleep 0.1"));
    CASE("resize") printf("%d\n", sleeps_through(NULL)), fflush(stdout), culprit(NULL);
    CASE("finding") {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        pthread_t thread;
        pthread_create(&thread, NULL, misuse, NULL);
        printf("%d\n", sleeps_through(NULL)), fflush(stdout);
        pthread_join(thread, NULL), culprit(NULL);
    }
    CASE("fork") printf("%d\n", child_can_attach());
    CASE("signals") {
        signal(SIGUSR1, count);
        for (int turn = 0; turn < 1500; turn++) raise(SIGUSR1), turn < 100 ? in_thread(idle) : (void)0;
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
