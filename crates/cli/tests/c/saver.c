/* Checkpoints that the program makes itself, in the directory "state". */
#include "check.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define STEPS 6
#define IGNORE MPI_STATUS_IGNORE

static int is_restart, is_saved, step;
static double field[3];
static MPI_Comm halo;

static void begin(void) {
    MPI_Comm_split(WORLD, 0, -rank, &halo);
    MPI_Comm_set_name(halo, "halo \"1\"");
    MPIX_Checkpoint_register("step", &step, sizeof step);
    MPIX_Checkpoint_register("field", field, sizeof field);
    MPIX_Checkpoint_open("state", &is_restart);
}

/* Each step receives what the one before has sent, so every checkpoint has messages in flight. The arguments are the
   length of the long one, and the step after which to die. The fixture was made by this, and must stay readable. */
static void steps(void) {
    int length = atoi(words[2]), last = words[3] ? atoi(words[3]) : -1, *out = calloc(length, 4), *in = calloc(length, 4);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, flag;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Aint bytes;
    begin();
    if (is_restart) {
        MPIX_Checkpoint_size("field", &bytes);
        CHECK(bytes == sizeof field);
        MPIX_Checkpoint_size("other", &bytes);
        CHECK(bytes == MPI_UNDEFINED);
        MPIX_Checkpoint_restore();
        if (rank == 0)
            printf("from step %d\n", step);
    }
    for (;;) {
        MPI_Status status;
        for (int order = 0, value; step > 0 && order < 3; order++) {
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            CHECK(value == step * 10 + order && status.MPI_SOURCE == previous && status.MPI_TAG == 2 - order);
            field[order] = field[order] / 3 + value + rank;
        }
        if (step > 0) {
            MPI_Recv(in, length, MPI_INT, size - 1 - previous, 7, halo, IGNORE);
            for (int i = 0; i < length; i++)
                CHECK(in[i] == step + previous * i);
            MPI_Wait(&request, IGNORE);
        }
        if (step++ == STEPS)
            break;
        static int values[3];
        MPI_Request small;
        for (int order = 0; order < 3; order++) {
            values[order] = step * 10 + order;
            MPI_Isend(&values[order], 1, MPI_INT, next, 2 - order, WORLD, &small);
            MPI_Request_free(&small);
        }
        for (int i = 0; i < length; i++)
            out[i] = step + rank * i;
        MPI_Isend(out, length, MPI_INT, size - 1 - next, 7, halo, &request);
        MPIX_Checkpoint_save(&is_saved);
        CHECK(is_saved);
        if (step == last)
            raise(SIGKILL);
        /* No rank may change its small values before they have arrived. */
        MPI_Barrier(WORLD);
    }
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, IGNORE);
    CHECK(!flag);
    if (rank == 0)
        printf("%a\n", field[0] + field[1] + field[2]);
}

static void refused_with(int code, int class, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (class_of(code) != class || !strstr(text, part))
        fail(__FILE__, __LINE__, text);
}

/* All ranks get each error, and the job goes on. */
static void refusals(void) {
    MPI_Comm nameless, twin;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_OTHER, "MPIX_Checkpoint_open has not been called");
    begin();
    refused_with(MPIX_Checkpoint_restore(), MPI_ERR_OTHER, "nothing to restore");
    REFUSED(MPI_ERR_ARG, MPIX_Checkpoint_unregister("other"));
    REFUSED(MPI_ERR_SIZE, MPIX_Checkpoint_register("other", field, -1));

    MPI_Comm_dup(WORLD, &nameless);
    MPI_Comm_dup(WORLD, &twin);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 5, nameless);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_COMM, "with tag 5 is in flight on an unnamed communicator");
    MPI_Comm_set_name(nameless, "twin");
    MPI_Comm_set_name(twin, "twin");
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_COMM, "2 communicators have that name");
    if (rank == 1)
        MPI_Irecv(NULL, 0, MPI_INT, 0, 5, nameless, &request);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_PENDING, "unfinished receive");
    MPI_Wait(&request, IGNORE);

    if (rank == 1)
        MPI_Irecv(NULL, 0, MPI_INT, 0, 6, WORLD, &request);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_PENDING, "unfinished receive on MPI_COMM_WORLD");
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 6, WORLD);
    MPI_Wait(&request, IGNORE);

    if (rank == 0)
        MPI_Ibarrier(twin, &request);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_PENDING, "unfinished collective");
    if (rank != 0)
        MPI_Ibarrier(twin, &request);
    MPI_Wait(&request, IGNORE);

    MPI_Ibarrier(twin, &request);
    for (int flag = 0; !flag;)
        MPI_Request_get_status(request, &flag, IGNORE);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_PENDING, "unfinished collective");
    MPI_Wait(&request, IGNORE);

    step = 5;
    CHECK(MPIX_Checkpoint_save(&is_saved) == MPI_SUCCESS && is_saved);
    step = 0;
    CHECK(MPIX_Checkpoint_open("state", &is_restart) == MPI_SUCCESS && is_restart);
    refused_with(MPIX_Checkpoint_save(&is_saved), MPI_ERR_OTHER, "must be restored before");
    MPIX_Checkpoint_register("field", field, rank == 1 ? 8 : sizeof field);
    refused_with(MPIX_Checkpoint_restore(), MPI_ERR_ARG, "\"field\" has 8 bytes, but had 24");
    MPIX_Checkpoint_unregister("field");
    refused_with(MPIX_Checkpoint_restore(), MPI_ERR_ARG, "has a region \"field\"");
    MPIX_Checkpoint_register("field", field, sizeof field);
    MPIX_Checkpoint_register("more", field, 1);
    refused_with(MPIX_Checkpoint_restore(), MPI_ERR_ARG, "has no region \"more\"");
    MPIX_Checkpoint_unregister("more");
    CHECK(step == 0 && MPIX_Checkpoint_restore() == MPI_SUCCESS && step == 5);
}

/* The disk has a mebibyte. */
static void fails_to_save(int large_rank) {
    static char large[2 << 20];
    MPIX_Checkpoint_register("large", large, rank == large_rank ? sizeof large : 0);
    MPIX_Checkpoint_save(&is_saved);
    CHECK(!is_saved && (rank > 0 || access("state/wave-000002.partial", F_OK)));
    MPIX_Checkpoint_unregister("large");
}

/* A disk that one rank fills may fail the other too. So it takes a limit on the size of files to fail rank 1 alone. */
static void fills_the_disk(void) {
    begin();
    step = 1;
    MPIX_Checkpoint_save(&is_saved);
    CHECK(is_saved);
    step = 2;
    fails_to_save(0);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 18, 1 << 18}));
    fails_to_save(1);
    MPIX_Checkpoint_open("state", &is_restart);
    MPIX_Checkpoint_restore();
    MPIX_Checkpoint_save(&is_saved);
    CHECK(step == 1 && is_saved);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(steps), CASE(refusals), CASE(fills_the_disk))
