/* It never calls MPI_Init, except where a case does. */
#include <unistd.h>

#include "check.h"

static MPI_Session session;
static MPI_Group everyone;
static MPI_Comm comm;

static void begin(void) {
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Comm_create_from_group(everyone, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
}

static void end(void) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size);
    MPI_Group_free(&everyone);
    MPI_Comm_disconnect(&comm);
    CHECK(MPI_Session_finalize(&session) == MPI_SUCCESS && session == MPI_SESSION_NULL);
}

/* Sessions come before, around and after the world model. */
static void again(void) {
    int flag;
    for (int round = 0; round < 6; round++) {
        begin();
        if (round == 2)
            MPI_Init(NULL, NULL);
        end();
        if (round == 3)
            MPI_Finalize();
        MPI_Initialized(&flag);
        CHECK(flag == (round >= 2));
    }
}

static void halves(void) {
    MPI_Group sides[2];
    MPI_Comm inter;
    int sum;
    begin();
    for (int side = 0; side < 2; side++)
        MPI_Group_range_incl(everyone, 1, (int[][3]){{side, size - 1, 2}}, &sides[side]);
    MPI_Intercomm_create_from_groups(sides[rank % 2], 1, sides[1 - rank % 2], 1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_RETURN, &inter);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK(sum == (rank % 2 ? 0 + 2 + 4 : 1 + 3));
    MPI_Comm_free(&inter);
    end();
}

/* The session's buffer serves communicators that stem from it in any way. */
static void buffers(void) {
    static int data[100000];
    MPI_Request flush;
    MPI_Comm split;
    void *address;
    int length;
    begin();
    MPI_Comm_split(comm, 0, -rank, &split);
    REFUSED(MPI_ERR_BUFFER, MPI_Bsend(data, 100000, MPI_INT, rank, 0, split));
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    data[99999] = rank;
    CHECK(MPI_Bsend(data, 100000, MPI_INT, rank, 0, split) == MPI_SUCCESS);
    MPI_Session_iflush_buffer(session, &flush);
    MPI_Recv(data, 100000, MPI_INT, rank, 0, split, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &address, &length);
    CHECK(data[99999] == size - 1 - rank && address == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&split);
    end();
}

static int heard;

static void hear(MPI_Session *culprit, int *code, ...) {
    heard += *culprit == session && class_of(*code) == MPI_ERR_ARG;
}

static void errors(void) {
    MPI_Errhandler handler;
    MPI_Group group;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "plenty");
    REFUSED(MPI_ERR_INFO_VALUE, MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    begin();
    MPI_Session_create_errhandler(hear, &handler);
    MPI_Session_set_errhandler(session, handler);
    REFUSED(MPI_ERR_ARG, MPI_Group_from_session_pset(session, "mpi://ELSE", &group));
    MPI_Session_call_errhandler(session, MPI_ERR_ARG);
    CHECK(heard == 2);
    end();
}

static void unfinished(void) {
    begin();
    if (rank == 1)
        exit(0);
    end();
}

static void finalize(void) {
    MPI_Session_finalize(&session);
}

static void finalize_at_exit(void) {
    atexit(finalize);
    begin();
}

/* The sender is done long before its receiver starts. */
static void sends_left_behind(void) {
    enum { LEN = 4 << 20 };
    static char data[LEN];
    MPI_Request request;
    begin();
    if (rank == 1) {
        MPI_Isend(memset(data, 1, LEN), LEN, MPI_CHAR, 0, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LEN, MPI_CHAR, 0, 0, comm);
    }
    for (int message = 0; rank == 0 && message < 2; message++) {
        usleep(100000);
        MPI_Recv(memset(data, 0, LEN), LEN, MPI_CHAR, 1, 0, comm, MPI_STATUS_IGNORE);
        CHECK(!memchr(data, 0, LEN));
    }
    finalize();
}

/* Rank 1 starts its session only once rank 0 has one, and has asked about it. */
static void local(void) {
    MPI_Session early;
    MPI_Group group;
    int members;
    while (atoi(getenv("PMI_RANK")) == 1 && access("started", F_OK))
        usleep(1000);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &early);
    MPI_Group_from_session_pset(early, "mpi://WORLD", &group);
    MPI_Group_size(group, &members);
    MPI_Group_free(&group);
    fclose(fopen("started", "w"));
    begin();
    CHECK(members == size);
    MPI_Session_finalize(&early);
    end();
}

int main(int argc, char **argv) {
    run_case(argv, (struct test_case[]){CASE(again), CASE(halves), CASE(buffers), CASE(errors), CASE(unfinished),
                                        CASE(local), CASE(finalize_at_exit), CASE(sends_left_behind), {0}});
    return rank == 0 && puts("ok") < 0;
}
