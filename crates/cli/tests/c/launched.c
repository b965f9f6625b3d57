/* Jobs for other launchers to start. */
#include <unistd.h>

#include "check.h"

/* Short and long messages between all pairs. */
static void trade(MPI_Comm comm) {
    enum { LONGEST = 1 << 18 };
    static int out[LONGEST], in[LONGEST];
    int me, all;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &all);
    for (int step = 0; step < all; step++)
        for (int count = 1; count <= LONGEST; count *= 512) {
            int to = (me + step) % all, from = (me + all - step) % all;
            for (int i = 0; i < count; i++)
                out[i] = me + i;
            MPI_Sendrecv(out, count, MPI_INT, to, 0, in, count, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
            for (int i = 0; i < count; i++)
                CHECK(in[i] == from + i);
        }
}

/* Prints each rank's MPI_APPNUM, and how many share memory with rank 0. */
static void world(void) {
    int *appnum, is_set, neighbours;
    char mine, all[64] = "";
    MPI_Comm shared;
    trade(WORLD);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &is_set);
    mine = is_set ? '0' + *appnum : '-';
    MPI_Gather(&mine, 1, MPI_CHAR, all, 1, MPI_CHAR, 0, WORLD);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &neighbours);
    if (rank == 0)
        printf("world of %d, %d here, apps %s\n", size, neighbours, all);
}

/* The last rank starts this program again, and the job goes on. */
static void child(void) {
    char command[4096];
    snprintf(command, sizeof command, "'%s' world", program);
    CHECK(rank < size - 1 || system(command) == 0);
    trade(WORLD);
}

static void spawn(void) {
    MPI_Comm parent, inter, merged;
    int all;
    MPI_Comm_get_parent(&parent);
    inter = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(program, words + 1, 2, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &merged);
    MPI_Comm_size(merged, &all);
    trade(merged);
    if (rank == 0 && parent == MPI_COMM_NULL)
        printf("spawn makes %d\n", all);
}

/* The others are outside MPI, so only the launcher can end them. */
static void quit(void) {
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        MPI_Abort(WORLD, 42);
    sleep(1000);
}

MAIN(MPI_THREAD_SINGLE, CASE(world), CASE(child), CASE(spawn), CASE(quit))
