/* Eight bytes from a rank to itself, in the state that the argument names. Valgrind counts what `counted` executes. */
#include <mpi.h>
#include <string.h>

enum { MESSAGES = 1000, WINDOWS = 100, TAG = 3, OTHER_TAG = 4 };

static MPI_Comm comm;
static int source;
static MPI_Request persistent[2];
static long sent, received, sum;

static void pass_plainly(void) {
    MPI_Send(&sent, 1, MPI_LONG, 0, TAG, comm);
    MPI_Recv(&received, 1, MPI_LONG, source, TAG, comm, MPI_STATUS_IGNORE);
}

static void pass_persistently(void) {
    MPI_Startall(2, persistent);
    MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE);
}

static void pass_synchronously(void) {
    MPI_Request receive;
    MPI_Irecv(&received, 1, MPI_LONG, source, TAG, comm, &receive);
    MPI_Ssend(&sent, 1, MPI_LONG, 0, TAG, comm);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
}

static void pass_all(void (*pass)(void)) {
    for (sent = 1; sent <= MESSAGES; sent++) pass(), sum += received;
}

__attribute__((noinline)) void counted(void (*pass)(void)) {
    pass_all(pass);
    sent = 0;
}

static void ignore(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) {}

static void listen_and_leave(void) {
    MPI_T_event_registration registration;
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, ignore);
    MPI_T_event_handle_free(registration, NULL, NULL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const char *state = argv[1];
    void (*pass)(void) = pass_plainly;
    long memory[WINDOWS];
    MPI_Win windows[WINDOWS];
    int open_windows = 0;
    MPI_Request pending = MPI_REQUEST_NULL;
    MPI_Comm duplicate;
    MPI_Comm_dup(comm = MPI_COMM_WORLD, &duplicate);
    MPI_Recv_init(&received, 1, MPI_LONG, 0, TAG, comm, &persistent[0]);
    MPI_Send_init(&sent, 1, MPI_LONG, 0, TAG, comm, &persistent[1]);

    if (!strcmp(state, "duplicate")) comm = duplicate;
    else if (!strcmp(state, "any-source")) source = MPI_ANY_SOURCE;
    else if (!strcmp(state, "pending-here")) MPI_Irecv(memory, 1, MPI_LONG, MPI_ANY_SOURCE, OTHER_TAG, comm, &pending);
    else if (!strcmp(state, "pending-elsewhere")) MPI_Irecv(memory, 1, MPI_LONG, MPI_ANY_SOURCE, TAG, duplicate, &pending);
    else if (!strcmp(state, "persistent")) pass = pass_persistently;
    else if (!strcmp(state, "synchronous")) pass = pass_synchronously;
    else if (!strcmp(state, "tool-gone")) listen_and_leave();
    else if (!strcmp(state, "idle-windows"))
        for (; open_windows < WINDOWS; open_windows++)
            MPI_Win_create(&memory[open_windows], sizeof(long), 1, MPI_INFO_NULL, comm, &windows[open_windows]);
    else if (strcmp(state, "plain")) return 2;

    pass_all(pass);
    counted(pass);

    while (open_windows > 0) MPI_Win_free(&windows[--open_windows]);
    if (pending != MPI_REQUEST_NULL) MPI_Cancel(&pending), MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return sum != MESSAGES * (MESSAGES + 1);
}
