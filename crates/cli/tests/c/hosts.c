/* Jobs on several hosts. Further arguments name the hosts that the ranks must find themselves on. */
#include "check.h"

enum { LONG = 1 << 20 };

static void check_host(const char *wanted) {
    char name[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(name, &length);
    CHECK(wanted && !strcmp(name, wanted));
}

static void pass_round(MPI_Comm comm, int count) {
    static int sent[LONG], received[LONG];
    int me, all;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &all);
    int left = (me + all - 1) % all;
    for (int i = 0; i < count; i++) sent[i] = me + i;
    MPI_Sendrecv(sent, count, MPI_INT, (me + 1) % all, 0, received, count, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK(received[i] == left + i);
}

static void exchange(void) {
    int sum, neighbours, expected = 0;
    MPI_Comm node;
    check_host(words[2 + rank]);
    pass_round(WORLD, 1);
    pass_round(WORLD, LONG);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * (size - 1) / 2);

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    for (int other = 0; other < size; other++) expected += !strcmp(words[2 + other], words[2 + rank]);
    CHECK(neighbours == expected);
    MPI_Comm_free(&node);
}

static void join(MPI_Comm others, int are_children) {
    MPI_Comm all;
    MPI_Intercomm_merge(others, are_children, &all);
    pass_round(all, LONG);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
}

/* The last rank spawns two on the host that is named. */
static void spawn(void) {
    MPI_Comm children;
    MPI_Info info;
    char *arguments[] = {"child", words[2], NULL};
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", words[2]);
    MPI_Comm_spawn(program, arguments, 2, info, size - 1, WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    join(children, 0);
}

static void child(void) {
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    check_host(words[2]);
    join(parents, 1);
}

/* Rank 0 makes the file "busy" once all are connected. */
static void endless(void) {
    pass_round(WORLD, 1);
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(fopen("busy", "w"));
    for (;;) pass_round(WORLD, 1000);
}

MAIN(MPI_THREAD_SINGLE, CASE(exchange), CASE(spawn), CASE(child), CASE(endless))
