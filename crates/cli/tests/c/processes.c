/* A spawned copy of this program runs the case that its first argument names. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

static MPI_Comm parent;

static int is_child(void) {
    return getenv("PMI_RANKWIRE_PARENT") != NULL;
}

/* In the parents, the inter-communicator to new children. In those, the one to the parents. */
static MPI_Comm other_side(const char *name, int children, MPI_Comm comm) {
    char *arguments[] = {(char *)name, NULL};
    MPI_Comm inter;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return parent;
    MPI_Comm_spawn(program, arguments, children, MPI_INFO_NULL, 0, comm, &inter, MPI_ERRCODES_IGNORE);
    return inter;
}

/* Every protocol, more than the credit allows, a collective, a window and a split, across two jobs. */
static void exercise(MPI_Comm inter, int high) {
    enum { LONGEST = 1 << 20 };
    static int out[LONGEST], in[LONGEST];
    int me, all, sum, near, *cell;
    MPI_Comm merged, shared;
    MPI_Win window;
    MPI_Intercomm_merge(inter, high, &merged);
    MPI_Comm_rank(merged, &me);
    MPI_Comm_size(merged, &all);
    int right = (me + 1) % all, left = (me + all - 1) % all;
    for (int round = 0; round < 200; round++) {
        int count = round < 11 ? 1 << 2 * round : 15000;
        for (int i = 0; i < count; i++)
            out[i] = me + i;
        MPI_Sendrecv(out, count, MPI_INT, right, 0, in, count, MPI_INT, left, 0, merged, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK(in[i] == left + i);
        MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK(sum == all * (all - 1) / 2);
    }
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, merged, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&me, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*cell == left);
    MPI_Win_free(&window);
    MPI_Comm_split_type(merged, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &near);
    CHECK(near == (getenv("MPIR_CVAR_NOLOCAL") ? 1 : size));
    MPI_Comm_free(&shared);
    MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&inter);
}

static void family(void) {
    exercise(other_side("family", 3, WORLD), is_child());
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void arguments(void) {
    char *first[] = {"arguments", ":", "", "-n", "a b\"$HOME", NULL}, *second[] = {"arguments", NULL};
    char *commands[] = {program, program}, **lists[] = {first, second}, here[4096];
    int counts[] = {1, 2}, codes[] = {-1, -1, -1}, *appnum, flag;
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm inter;
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL) {
        MPI_Info_create(&infos[1]);
        MPI_Info_set(infos[1], "wdir", "/");
        MPI_Info_set(infos[1], "env", "FIRST=1\n\nSECOND=a b=c");
        MPI_Info_set(infos[1], "bind_to", "hwthread");
        MPI_Comm_spawn_multiple(2, commands, lists, counts, infos, 0, WORLD, &inter, codes);
        CHECK(codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS);
    } else {
        char **expected = lists[rank > 0];
        for (int i = 0; expected[i] || words[i + 1]; i++)
            CHECK(expected[i] && words[i + 1] && !strcmp(expected[i], words[i + 1]));
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &flag);
        CHECK(size == 3 && flag && *appnum == (rank > 0) && !strcmp(getcwd(here, sizeof here), "/") == (rank > 0));
        CHECK(rank > 0 ? getenv("FIRST") && !strcmp(getenv("SECOND"), "a b=c") : !getenv("FIRST"));
        CHECK(system("test $(nproc) = 1") == 0);
    }
    MPI_Comm_disconnect(&inter);
}

static int descriptors(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void rounds(void) {
    int early_descriptors = 0;
    size_t early_bytes = 0;
    for (int round = 0, echo; round < (is_child() ? 1 : 1000); round++) {
        MPI_Comm inter = other_side("rounds", 1, WORLD);
        MPI_Sendrecv(&size, 1, MPI_INT, 0, 0, &echo, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
        CHECK(echo == 1);
        MPI_Comm_disconnect(&inter);
        if (round == 200)
            early_descriptors = descriptors(), early_bytes = mallinfo2().uordblks;
    }
    /* The latest children may not have hung up yet. A leak of 10 bytes a round would show. */
    CHECK(is_child() || (descriptors() <= early_descriptors + 8 && mallinfo2().uordblks < early_bytes + 8000));
}

/* Two spawned jobs that have never met are joined through their parent. */
static void cousins(void) {
    MPI_Comm inter = other_side("cousins", 2, WORLD), merged, second, all;
    int is_first = !is_child(), sum, one = 1;
    MPI_Bcast(&is_first, 1, MPI_INT, is_child() ? 0 : MPI_ROOT, inter);
    MPI_Intercomm_merge(inter, is_child(), &merged);
    if (!is_child()) {
        is_first = 0;
        MPI_Comm younger = other_side("cousins", 2, WORLD), bridge;
        MPI_Bcast(&is_first, 1, MPI_INT, MPI_ROOT, younger);
        MPI_Intercomm_merge(younger, 0, &bridge);
        MPI_Intercomm_create(merged, 0, bridge, 1, 7, &second);
    } else if (is_first) {
        MPI_Intercomm_create(merged, 0, MPI_COMM_NULL, 0, 7, &second);
    } else {
        MPI_Intercomm_create(WORLD, 0, merged, 0, 7, &second);
    }
    MPI_Intercomm_merge(second, 0, &all);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK(sum == 5);
}

static void *wait_for_tag(void *tag) {
    int got;
    MPI_Recv(&got, 1, MPI_INT, 0, (int)(long)tag, parent, MPI_STATUS_IGNORE);
    MPI_Send(&got, 1, MPI_INT, 0, 0, parent);
    return NULL;
}

/* Threads fall asleep, and whichever watches the sockets leaves before the others. */
static void sleepers(void) {
    MPI_Comm inter = other_side("sleepers", 1, WORLD);
    pthread_t threads[4];
    for (long tag = 0; tag < 4; tag++) {
        int value = (int)tag;
        if (is_child()) {
            pthread_create(&threads[tag], NULL, wait_for_tag, (void *)tag);
        } else {
            usleep(30000);
            MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, value, 0, 0, inter, MPI_STATUS_IGNORE);
            CHECK(value == tag);
        }
    }
    for (int i = 0; is_child() && i < 4; i++)
        pthread_join(threads[i], NULL);
    MPI_Comm_disconnect(&inter);
}

static void missing_program(void) {
    int codes[2] = {0, 0};
    MPI_Comm inter;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_SPAWN, MPI_Comm_spawn("./missing", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &inter, codes));
    CHECK(inter == MPI_COMM_NULL && (rank != 0 || codes[1] == MPI_ERR_SPAWN));
    REFUSED(MPI_ERR_SPAWN, MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, codes));
    REFUSED(MPI_ERR_ARG, MPI_Comm_spawn(NULL, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, codes));
}

static void child_dies(void) {
    MPI_Comm inter = other_side("child_dies", 2, WORLD);
    MPI_Barrier(inter);
    if (is_child() && rank == 1)
        raise(SIGKILL);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
}

static void child_fails_late(void) {
    MPI_Comm inter = other_side("child_fails_late", 1, WORLD);
    MPI_Comm_disconnect(&inter);
    if (is_child()) {
        MPI_Finalize();
        usleep(700000);
        puts("late");
        exit(3);
    }
}

/* The parent has not dialled all of the children by then. */
static void freed_early(void) {
    MPI_Comm inter = other_side("freed_early", 4, WORLD);
    MPI_Request request = MPI_REQUEST_NULL;
    int value = 0;
    if (!is_child()) {
        usleep(200000);
        for (int child = 0; child < 4; child++)
            MPI_Ssend(&size, 1, MPI_INT, child, 0, inter);
    } else {
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, inter, &request);
    }
    MPI_Comm_free(&inter);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(value == is_child());
}

static void freed_requests(void) {
    enum { LEN = 8 << 20 };
    static char data[LEN];
    MPI_Comm inter = other_side("freed_requests", 1, WORLD);
    MPI_Request request;
    if (is_child())
        MPI_Irecv(data, LEN, MPI_CHAR, 0, 0, inter, &request);
    else
        MPI_Isend(memset(data, 1, LEN), LEN, MPI_CHAR, 0, 0, inter, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&inter);
    CHECK(!memchr(data, 0, LEN));
    memset(data, 0, LEN);
}

static void cancel_late(void) {
    MPI_Comm inter = other_side("cancel_late", 1, WORLD);
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    if (is_child()) {
        usleep(200000);
        MPI_Issend(&size, 1, MPI_INT, 0, 0, inter, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
}

static void finalize(void) {
    MPI_Finalize();
}

static void finalize_at_exit(void) {
    atexit(finalize);
    MPI_Comm inter = other_side("child_fails_late", 1, WORLD);
    MPI_Comm_disconnect(&inter);
    puts("ok");
    exit(0);
}

static void one_publisher(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int round = 0; round < 500; round++) {
        int class = class_of(MPI_Publish_name("contested", MPI_INFO_NULL, "port")), winners = class == MPI_SUCCESS;
        MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(winners == 1);
        CHECK(class == MPI_ERR_SERVICE || MPI_Unpublish_name("contested", MPI_INFO_NULL, "port") == MPI_SUCCESS);
        MPI_Barrier(WORLD);
    }
}

/* Of five that are asked for, the key allows three. They start with errors returning, as we have. */
static void soft_and_lenient(void) {
    char *arguments[] = {"soft_and_lenient", NULL}, name[32];
    int codes[5], count, found, length = sizeof name;
    MPI_Comm other;
    MPI_Info info;
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &length, name, &found);
    CHECK(found && !strcmp(name, "mpi_errors_return"));
    REFUSED(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD));
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Info_create(&info);
        MPI_Info_set(info, "soft", "1,3,6:8");
        MPI_Info_set(info, "mpi_initial_errhandler", "MPI_ERRORS_RETURN");
        CHECK(MPI_Comm_spawn(program, arguments, 5, info, 0, WORLD, &other, codes) == MPI_SUCCESS);
        MPI_Comm_remote_size(other, &count);
        CHECK(count == 3);
        for (int i = 0; i < 5; i++) CHECK(class_of(codes[i]) == (i < 3 ? MPI_SUCCESS : MPI_ERR_SPAWN));
        MPI_Info_free(&info);
    }
    REFUSED(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, 9, 0, other));
    MPI_Comm_disconnect(&other);
}

/* The second argument is the service's name. */
static void server(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(words[2], MPI_INFO_NULL, port);
        puts("published");
        fflush(stdout);
    }
    MPI_Comm_accept(rank == 0 ? port : NULL, MPI_INFO_NULL, 0, WORLD, &inter);
    exercise(inter, 0);
}

static void client(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Lookup_name(words[2], MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, size - 1, WORLD, &inter);
    exercise(inter, 1);
}

static void bad_ports(void) {
    char port[MPI_MAX_PORT_NAME], wrong[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Info brief;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.05");
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    REFUSED(MPI_ERR_PORT, MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    REFUSED(MPI_ERR_PORT, MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &inter));
    MPI_Barrier(WORLD);
    /* Neither those who gave up nor one with the wrong token count as a client. */
    if (rank == 0) {
        CHECK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter) == MPI_SUCCESS);
        MPI_Close_port(port);
    } else {
        char *token = strchr(strcpy(wrong, port), '/') + 1;
        *token = *token == '0' ? '1' : '0';
        REFUSED(MPI_ERR_PORT, MPI_Comm_connect(wrong, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
        CHECK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter) == MPI_SUCCESS);
    }
    MPI_Comm_disconnect(&inter);
    REFUSED(MPI_ERR_PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    REFUSED(MPI_ERR_NAME, MPI_Lookup_name(port, MPI_INFO_NULL, wrong));
    REFUSED(MPI_ERR_SERVICE, MPI_Unpublish_name(port, MPI_INFO_NULL, port));
}

/* Standard input is a socket to another such program. */
static void join(void) {
    char byte;
    MPI_Comm inter;
    MPI_Comm_join(0, &inter);
    CHECK(write(0, "x", 1) == 1 && read(0, &byte, 1) == 1 && byte == 'x');
    exercise(inter, 0);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(family), CASE(arguments), CASE(rounds), CASE(cousins), CASE(sleepers),
     CASE(missing_program), CASE(child_dies), CASE(child_fails_late), CASE(server), CASE(client), CASE(bad_ports),
     CASE(join), CASE(freed_early), CASE(freed_requests), CASE(cancel_late), CASE(finalize_at_exit),
     CASE(one_publisher), CASE(soft_and_lenient))
