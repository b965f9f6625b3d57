/* Mixed traffic that recovers from deaths. Each pair of arguments is a rank, and the microseconds after which a
 * timer kills it. The first survivor prints how many are left. */
#include "check.h"
#include <signal.h>
#include <time.h>

#define TRY(call) do { int code = (call); if (code) return code; } while (0)

enum { LONG = 200000 };
static int in[LONG], out[LONG];

static int through_window(MPI_Comm comm, int me, int ranks) {
    MPI_Win win;
    int *base, one = 1;
    TRY(MPI_Win_allocate(sizeof one, 1, MPI_INFO_NULL, comm, &base, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int round = 0; round < 20; round++) {
        TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, (me + round) % ranks, 0, win));
        TRY(MPI_Accumulate(&one, 1, MPI_INT, (me + round) % ranks, 0, 1, MPI_INT, MPI_SUM, win));
        TRY(MPI_Win_unlock((me + round) % ranks, win));
    }
    TRY(MPI_Win_fence(0, win));
    CHECK(*base == 20);
    return MPI_Win_free(&win);
}

/* Whatever succeeds must be right. */
static int work(MPI_Comm comm, int step) {
    int me, ranks, sum, len = (int[]){1, 3000, 15000, LONG}[step % 4];
    MPI_Request request;
    MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &ranks);
    int left = (me + ranks - 1) % ranks, source = step % 3 ? left : MPI_ANY_SOURCE;
    in[0] = in[len - 1] = me + step;
    TRY(MPI_Sendrecv(in, len, MPI_INT, (me + 1) % ranks, 0, out, len, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE));
    CHECK(out[0] == left + step && out[len - 1] == left + step);
    for (int round = 0; round < 10; round++) {
        TRY(MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm));
        CHECK(sum == ranks * (ranks - 1) / 2);
    }
    TRY(MPI_Iallreduce(in, out, len, MPI_INT, MPI_MAX, comm, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(out[len - 1] == ranks - 1 + step);
    TRY(MPI_Bcast(in, len, MPI_INT, step % ranks, comm));
    CHECK(in[len - 1] == step % ranks + step);
    return step % 5 ? MPI_SUCCESS : through_window(comm, me, ranks);
}

int main(int argc, char **argv) {
    MPI_Comm comm = WORLD;
    for (char **pair = argv + 1; *pair; pair += 2) {
        long delay = 1000 * atol(pair[1]) + 1;
        struct itimerspec when = {.it_value = {delay / 1000000000, delay % 1000000000}};
        timer_t timer;
        if (strcmp(pair[0], getenv("PMI_RANK"))) continue;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
        timer_settime(timer, 0, &when, NULL);
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int step = 0, survivors = size - argc / 2, is_last = 0; !is_last; step++) {
        int is_well = work(comm, step) == MPI_SUCCESS;
        if (!is_well) MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &is_well) == MPI_SUCCESS && is_well) is_last = size == survivors;
        else CHECK(MPIX_Comm_shrink(comm, &comm) == MPI_SUCCESS);
        MPI_Comm_size(comm, &size);
    }
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) printf("%d survive\n", size);
    return MPI_Finalize();
}
