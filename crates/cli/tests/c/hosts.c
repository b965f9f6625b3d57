/* Jobs on several hosts. Further arguments name the hosts that the ranks must find themselves on. */
#include "check.h"
#include <unistd.h>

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

static void check_universe(int wanted) {
    int *universe, found;
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    CHECK(found && *universe == wanted);
}

/* Starts a worker for each name, and leaves the hosts to mpiexec. */
static MPI_Comm hire(char **hosts, int count, char *universe) {
    char *arguments[16] = {"worker", universe};
    MPI_Comm workers;
    memcpy(arguments + 2, hosts, count * sizeof *hosts);
    MPI_Comm_spawn(program, arguments, count, MPI_INFO_NULL, 0, MPI_COMM_SELF, &workers, MPI_ERRCODES_IGNORE);
    return workers;
}

static void check_name(const char *service, const char *wanted) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int class = class_of(MPI_Lookup_name(service, MPI_INFO_NULL, port));
    CHECK(wanted ? class == MPI_SUCCESS && !strcmp(port, wanted) : class == MPI_ERR_NAME);
}

/* The last rank fills the universe in two goes: with two workers, and with the rest. The arguments are the universe's
 * size and the workers' hosts. */
static void fill(void) {
    check_universe(atoi(words[2]));
    if (rank != size - 1) return;
    MPI_Publish_name("office", MPI_INFO_NULL, "upstairs");
    MPI_Comm first = hire(words + 3, 2, words[2]), rest = hire(words + 5, atoi(words[2]) - size - 2, words[2]);
    join(first, 0);
    join(rest, 0);
}

static void worker(void) {
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    check_universe(atoi(words[2]));
    check_host(words[3 + rank]);
    check_name("office", "upstairs");
    join(parents, 1);
}

/* Each rank has a host of its own, and the hosts share no directory of names. */
static void names(void) {
    const char *service = "a service = odd\n", *port = "a port\n= \377";
    check_name(service, NULL);
    MPI_Barrier(WORLD);
    for (int publisher = 0; publisher < size; publisher++) {
        if (rank == publisher) CHECK(MPI_Publish_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS);
        MPI_Barrier(WORLD);
        check_name(service, port);
        REFUSED(MPI_ERR_SERVICE, MPI_Publish_name(service, MPI_INFO_NULL, "another"));
        REFUSED(MPI_ERR_SERVICE, MPI_Unpublish_name(service, MPI_INFO_NULL, "another"));
        MPI_Barrier(WORLD);
        if (rank == 1) CHECK(MPI_Unpublish_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS);
        MPI_Barrier(WORLD);
        check_name(service, NULL);
        MPI_Barrier(WORLD);
    }
}

/* As `endless`, until the host that is named is lost. Its name goes with it, and the others go on. */
static void outlive(void) {
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, is_doomed, doomed, one = 1, sum;
    MPI_Comm rest;
    MPI_Get_processor_name(host, &length);
    is_doomed = !strcmp(host, words[2]);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (is_doomed) MPI_Publish_name("doomed", MPI_INFO_NULL, "port");
    MPI_Allreduce(&is_doomed, &doomed, 1, MPI_INT, MPI_SUM, WORLD);
    check_name("doomed", "port");
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(fopen("busy", "w"));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    while (MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS) usleep(1000);
    MPIX_Comm_revoke(WORLD);
    CHECK(MPIX_Comm_shrink(WORLD, &rest) == MPI_SUCCESS);
    pass_round(rest, LONG);
    CHECK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, rest) == MPI_SUCCESS && sum == size - doomed);
    check_name("doomed", NULL);
}

/* Rank 0 makes the file "busy" once all are connected. */
static void endless(void) {
    pass_round(WORLD, 1);
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(fopen("busy", "w"));
    for (;;) pass_round(WORLD, 1000);
}

MAIN(MPI_THREAD_SINGLE, CASE(exchange), CASE(spawn), CASE(child), CASE(endless), CASE(fill), CASE(worker),
     CASE(names), CASE(outlive))
