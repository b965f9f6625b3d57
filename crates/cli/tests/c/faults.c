/* Going on after the last rank has died, or a communicator has been revoked. */
#include "check.h"
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define FAILED(call) REFUSED(MPIX_ERR_PROC_FAILED, call)
#define IGNORE MPI_STATUS_IGNORE

static char data[4 << 20];
static int number;

static void last_dies(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == size - 1) raise(SIGKILL);
}

static int size_of(MPI_Group group) { return MPI_Group_size(group, &number), MPI_Group_free(&group), number; }

static void messages(void) {
    MPI_Request request;
    MPI_Group group;
    int flag, dead = size - 1;
    if (rank == dead) MPI_Send(&rank, 1, MPI_INT, 0, 1, WORLD), MPI_Issend(data, 9, MPI_CHAR, 0, 2, WORLD, &request);
    MPI_Barrier(WORLD);
    last_dies();
    FAILED(MPI_Recv(data, 1, MPI_CHAR, dead, 0, WORLD, IGNORE));
    FAILED(MPI_Send(data, 1, MPI_CHAR, dead, 0, WORLD));
    FAILED(MPI_Probe(dead, 0, WORLD, IGNORE));
    FAILED(MPI_Recv(data, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, IGNORE));
    if (rank == 0) {
        CHECK(MPI_Recv(&number, 1, MPI_INT, dead, 1, WORLD, IGNORE) == MPI_SUCCESS && number == dead);
        FAILED(MPI_Recv(data, 9, MPI_CHAR, dead, 2, WORLD, IGNORE));
    }
    MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &request);
    REFUSED(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&request, IGNORE));
    REFUSED(MPIX_ERR_PROC_FAILED_PENDING, MPI_Test(&request, &number, IGNORE));
    CHECK(!number && request != MPI_REQUEST_NULL);
    CHECK((MPIX_Comm_get_failed(WORLD, &group), size_of(group)) == 1);
    CHECK((MPIX_Comm_failure_get_acked(WORLD, &group), size_of(group)) == 0);
    number = ~(1 << rank);
    FAILED(MPIX_Comm_agree(WORLD, &number));
    CHECK(number == -1 << dead);
    MPIX_Comm_failure_ack(WORLD);
    CHECK((MPIX_Comm_failure_get_acked(WORLD, &group), size_of(group)) == 1);
    CHECK(MPIX_Comm_agree(WORLD, &number) == MPI_SUCCESS);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % dead, 3, WORLD);
    CHECK(MPI_Wait(&request, IGNORE) == MPI_SUCCESS && flag == (rank + dead - 1) % dead);
}

/* Rank 0 is busy with another socket, and hears of the death before it looks at the dead rank's. */
static void last_words(void) {
    MPI_Alltoall(MPI_IN_PLACE, 0, 0, data, 1024, MPI_CHAR, WORLD);
    for (int round = 0; round < 200 && rank < 2; round++)
        MPI_Sendrecv_replace(data, 1, MPI_CHAR, !rank, 0, !rank, 0, WORLD, IGNORE);
    if (rank == 0) MPI_Send(data, 0, MPI_CHAR, 2, 0, WORLD), usleep(200000);
    if (rank == 2) MPI_Recv(data, 0, MPI_CHAR, 0, 0, WORLD, IGNORE), MPI_Send(&rank, 1, MPI_INT, 0, 1, WORLD);
    last_dies();
    if (rank == 0) CHECK(MPI_Recv(&number, 1, MPI_INT, 2, 1, WORLD, IGNORE) == MPI_SUCCESS && number == 2);
    FAILED(MPI_Recv(data, 1, MPI_CHAR, 2, 1, WORLD, IGNORE));
}

/* The sender meets an unreadable page when half of its message is in shared memory. */
static void dies_while_writing(void) {
    int len = atoi(words[2]);
    char *memory = mmap(NULL, 8 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *edge = memory + (4 << 20);
    /* The end of a long buffer is checked beforehand. */
    mprotect(edge, 4096, PROT_NONE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < atoi(words[3]); round++) MPI_Alltoall(MPI_IN_PLACE, 0, 0, data, 1, MPI_CHAR, WORLD);
    if (rank == 2) MPI_Send(edge - len / 2, len, MPI_CHAR, 0, 0, WORLD), abort();
    FAILED(MPI_Recv(data, len, MPI_CHAR, 2, 0, WORLD, IGNORE));
    CHECK(MPI_Sendrecv_replace(data, len, MPI_CHAR, 1 - rank, 0, 1 - rank, 0, WORLD, IGNORE) == MPI_SUCCESS);
}

static void collectives(void) {
    MPI_Comm survivors, copy;
    for (int round = 0; round < 12; round++) MPI_Barrier(WORLD);
    last_dies();
    FAILED(MPI_Barrier(WORLD));
    FAILED(MPI_Allreduce(MPI_IN_PLACE, data, sizeof data, MPI_BYTE, MPI_BOR, WORLD));
    FAILED(MPI_Comm_dup(WORLD, &copy));
    CHECK(MPIX_Comm_shrink(WORLD, &survivors) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_MAX, survivors) == MPI_SUCCESS && number == size - 2);
}

static void window_whose_lock_is_lost(void) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (rank == size - 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_Win_flush(0, win);
    MPI_Barrier(WORLD);
    last_dies();
    int locked = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    FAILED(locked == MPI_SUCCESS ? MPI_Win_unlock(0, win) : locked);
    FAILED(MPI_Win_fence(0, win));
}

/* The last rank meets an unreadable page halfway through an accumulate, and dies with the elements locked. */
static void dies_while_accumulating(void) {
    MPI_Win win;
    long *base, one = 1, old;
    char *memory = mmap(NULL, 2 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *edge = memory + (1 << 20);
    mprotect(edge, 1 << 20, PROT_NONE);
    MPI_Win_allocate(1024, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);
    if (rank == size - 1) MPI_Accumulate(edge - 512, 128, MPI_LONG, 0, 0, 128, MPI_LONG, MPI_SUM, win), abort();
    /* The survivors learn of the death only by waiting for those elements. */
    while ((number = MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, rank ? MPI_SUM : MPI_NO_OP, win)) == MPI_SUCCESS) {}
    FAILED(number);
    FAILED(MPI_Accumulate(memory, 128, MPI_LONG, 0, 0, 128, MPI_LONG, MPI_SUM, win));
}

static void partitions(void) {
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) MPI_Precv_init(data, 2, 8, MPI_CHAR, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else MPI_Psend_init(data, 2, 8, MPI_CHAR, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 1) MPI_Pready(0, request);
    last_dies();
    FAILED(MPI_Wait(&request, IGNORE));
}

/* Nobody dies here. */
static void revoked(void) {
    MPI_Comm fresh;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 12; round++) MPI_Barrier(WORLD);
    if (rank == 0) usleep(100000), MPIX_Comm_revoke(WORLD);
    if (rank == 1) REFUSED(MPIX_ERR_REVOKED, MPI_Recv(data, 1, MPI_CHAR, 0, 0, WORLD, IGNORE));
    if (rank == 2) REFUSED(MPIX_ERR_REVOKED, MPI_Ssend(data, 1, MPI_CHAR, 3, 0, WORLD));
    if (rank == 3) REFUSED(MPIX_ERR_REVOKED, MPI_Barrier(WORLD));
    REFUSED(MPIX_ERR_REVOKED, MPI_Probe(0, 0, WORLD, IGNORE));
    REFUSED(MPIX_ERR_REVOKED, MPI_Send(data, 1, MPI_CHAR, 0, 0, WORLD));
    REFUSED(MPIX_ERR_REVOKED, MPI_Send(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, WORLD));
    REFUSED(MPIX_ERR_REVOKED, MPI_Recv(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, WORLD, IGNORE));
    REFUSED(MPIX_ERR_REVOKED, MPI_Barrier(WORLD));
    CHECK(MPIX_Comm_shrink(WORLD, &fresh) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_MAX, fresh) == MPI_SUCCESS && number == size - 1);
}

static void revoked_partitions(void) {
    MPI_Request request;
    MPI_Comm fresh;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Psend_init(data, 1, sizeof data, MPI_CHAR, 1, 0, WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request), MPI_Pready(0, request);
        REFUSED(MPIX_ERR_REVOKED, MPI_Wait(&request, IGNORE));
    } else {
        for (int look = 0, flag; look < 100; look++) usleep(1000), MPI_Iprobe(0, 0, WORLD, &flag, IGNORE);
        MPIX_Comm_revoke(WORLD);
    }
    CHECK(MPIX_Comm_shrink(WORLD, &fresh) == MPI_SUCCESS);
}

/* The receiver has its request, but never starts the round. */
static void revoked_unstarted_partitions(void) {
    MPI_Request request;
    if (rank == 1) MPI_Precv_init(data, 1, sizeof data, MPI_CHAR, 0, 0, WORLD, MPI_INFO_NULL, &request);
    revoked_partitions();
}

/* Rank 1 kills the script that has started it. */
static void script_dies(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    number = getpid();
    MPI_Bcast(&number, 1, MPI_INT, 1, WORLD);
    if (rank == 1) kill(getppid(), SIGKILL), pause();
    FAILED(MPI_Recv(data, 1, MPI_CHAR, 1, 0, WORLD, IGNORE));
    while (kill(number, 0) == 0) usleep(1000);
}

static void two_groups(void) {
    MPI_Comm side, both, shrunk;
    int flag = ~(1 << rank);
    MPI_Comm_split(WORLD, rank % 2, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, 1 - rank % 2, 0, &both);
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    last_dies();
    FAILED(MPIX_Comm_agree(both, &flag));
    CHECK(flag == (rank % 2 ? ~5 : ~2) && MPIX_Comm_shrink(both, &shrunk) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, shrunk) == MPI_SUCCESS && number == 1 + rank % 2);
}

MAIN(MPI_THREAD_SINGLE, CASE(messages), CASE(dies_while_writing), CASE(collectives), CASE(window_whose_lock_is_lost),
     CASE(dies_while_accumulating), CASE(partitions), CASE(revoked), CASE(revoked_partitions), CASE(script_dies),
     CASE(revoked_unstarted_partitions), CASE(two_groups), CASE(last_words))
