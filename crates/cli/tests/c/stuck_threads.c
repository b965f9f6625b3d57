/* Ranks that wait for each other beside other threads. Some of those could end the wait, and some could not. */
#include "check.h"
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static void init(int level) {
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(WORLD, &rank);
}

static pthread_t start(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

static pthread_t start_on_least_stack(void *(*work)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, work, NULL) == 0);
    return thread;
}

static void receive(MPI_Comm comm) { MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 7, comm, MPI_STATUS_IGNORE); /* receive */ }
static void *receiver(void *unused) { return receive(WORLD), unused; }
static void send(void) { MPI_Send(NULL, 0, MPI_INT, 1 - rank, 7, WORLD); }

static MPI_Comm world_of_a_session(MPI_Session *session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    return comm;
}

/* These are deadlocks. */
static sem_t semaphore;
static void *idle(void *unused) { return sem_wait(&semaphore), unused; }
static void *join_an_idle_one(void *unused) { return pthread_join(start(idle, NULL), NULL), unused; }

static void *tick(void *unused) {
    for (;;) usleep(20000);
    return unused;
}

static void start_idle_threads(void) {
    sem_init(&semaphore, 0, 0);
    start(join_an_idle_one, NULL);
}

static void funneled(void) { init(MPI_THREAD_FUNNELED), start(tick, NULL), receive(WORLD); }
static void idle_threads(void) { init(MPI_THREAD_MULTIPLE), start_idle_threads(), receive(WORLD); }
static void least_stack(void) { init(MPI_THREAD_SERIALIZED), pthread_join(start_on_least_stack(receiver), NULL); }

static void idle_in_a_session(void) {
    MPI_Session session;
    start_idle_threads(), receive(world_of_a_session(&session));
}

/* The rest go on once the file `go` exists. Then a thread of rank 0 sends. */
static void ready(void) { puts("ready"), fflush(stdout); }

static void await_go(void) {
    while (access("go", F_OK)) usleep(10000);
}

static void pass_round(int level, void *(*helper)(void *)) {
    init(level);
    if (rank == 0) {
        pthread_t thread = start(helper, NULL);
        /* Below MPI_THREAD_SERIALIZED, the helper shows first that it calls MPI all the same. */
        if (level < MPI_THREAD_SERIALIZED) sem_wait(&semaphore);
        receive(WORLD), pthread_join(thread, NULL);
    } else {
        receive(WORLD), send();
    }
    MPI_Finalize();
}

static void *after_naps(void *unused) { return ready(), await_go(), send(), unused; }

static void *after_a_pipe(void *unused) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (fork() == 0) await_go(), _exit(0);
    close(ends[1]), ready();
    CHECK(read(ends[0], ends, 1) == 0);
    return send(), unused;
}

static void *after_another_process(void *unused) {
    sem_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, 1, 0);
    if (fork() == 0) await_go(), sem_post(shared), _exit(0);
    return ready(), sem_wait(shared), send(), unused;
}

static void post(int signal) { (void)signal, sem_post(&semaphore); }

static void *after_a_signal(void *unused) {
    signal(SIGUSR1, post);
    if (fork() == 0) await_go(), kill(getppid(), SIGUSR1), _exit(0);
    for (ready(); sem_wait(&semaphore);) {}
    return send(), unused;
}

static void *against_the_level(void *unused) {
    int flag;
    MPI_Iprobe(0, 99, WORLD, &flag, MPI_STATUS_IGNORE), sem_post(&semaphore);
    return after_naps(unused);
}

static void timer(void) { pass_round(MPI_THREAD_MULTIPLE, after_naps); }
static void descriptor(void) { pass_round(MPI_THREAD_MULTIPLE, after_a_pipe); }
static void shared_semaphore(void) { pass_round(MPI_THREAD_MULTIPLE, after_another_process); }
static void signal_handler(void) { sem_init(&semaphore, 0, 0), pass_round(MPI_THREAD_MULTIPLE, after_a_signal); }
static void broken_promise(void) { sem_init(&semaphore, 0, 0), pass_round(MPI_THREAD_FUNNELED, against_the_level); }

static void *meet_in_a_session(void *unused) {
    MPI_Session session;
    MPI_Comm comm = world_of_a_session(&session);
    MPI_Comm_free(&comm), MPI_Session_finalize(&session);
    return unused;
}

static void *meet_at_go(void *unused) { return ready(), await_go(), meet_in_a_session(unused); }

/* Any thread may start a session, whatever the world's level. */
static void late_session(void) {
    init(MPI_THREAD_FUNNELED);
    if (rank == 0) {
        pthread_t thread = start(meet_at_go, NULL);
        receive(WORLD), pthread_join(thread, NULL);
    } else {
        meet_in_a_session(NULL), send();
    }
    MPI_Finalize();
}

static void *meet_a_little_later(void *unused) { return usleep(200000), meet_in_a_session(unused); }

/* Rank 1 takes rank 0's last message only once it has met another thread of that rank in a new session. */
static void next_session(void) {
    MPI_Session session;
    MPI_Request request;
    MPI_Comm comm = world_of_a_session(&session);
    pthread_t thread = start(meet_a_little_later, NULL);
    if (rank == 0) {
        MPI_Issend(NULL, 0, MPI_INT, 1, 7, comm, &request), MPI_Request_free(&request);
        MPI_Comm_free(&comm), MPI_Session_finalize(&session), pthread_join(thread, NULL);
    } else {
        pthread_join(thread, NULL), receive(comm);
        MPI_Comm_free(&comm), MPI_Session_finalize(&session);
    }
}

static void listener(void) {
    init(MPI_THREAD_MULTIPLE);
    pthread_t thread = start_on_least_stack(receiver);
    if (rank == 0) ready();
    await_go(), send(), pthread_join(thread, NULL);
    MPI_Finalize();
}

/* Long messages with holes at both ends take the deepest paths. */
static void *work_with_holes(void *unused) {
    enum { COUNT = 1 << 18 };
    static int sent[2 * COUNT], received[2 * COUNT];
    MPI_Datatype even;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &even), MPI_Type_commit(&even);
    sent[2 * COUNT - 2] = rank + 1;
    for (int peer = 0; peer < 2; peer++) {
        MPI_Sendrecv(sent, 1, even, rank ^ peer, 0, received, 1, even, rank ^ peer, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(received[2 * COUNT - 2] == (rank ^ peer) + 1);
    }
    MPI_Gather(sent, 1, even, received, 1, even, 0, MPI_COMM_SELF);
    MPI_Allreduce(sent, received, 2 * COUNT, MPI_INT, MPI_SUM, WORLD);
    CHECK(received[2 * COUNT - 2] == 3);
    return unused;
}

static void holes(void) {
    init(MPI_THREAD_SERIALIZED), pthread_join(start_on_least_stack(work_with_holes), NULL);
    MPI_Finalize();
}

int main(int argc, char **argv) {
    (void)argc, (void)size;
    run_case(argv, (struct test_case[]){CASE(funneled), CASE(idle_threads), CASE(least_stack), CASE(idle_in_a_session),
                                        CASE(timer), CASE(descriptor), CASE(shared_semaphore), CASE(signal_handler),
                                        CASE(broken_promise), CASE(late_session), CASE(next_session), CASE(listener),
                                        CASE(holes), {NULL, NULL}});
    return rank == 0 && puts("ok") < 0;
}
