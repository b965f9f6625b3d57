#include "check.h"

static MPI_Request request;
static int destroyed;

/* Enough that a waiter would otherwise have fallen asleep. */
#define POLLS 100000

static int poll_request(void *polls, MPI_Status *status) {
    return ++*(int *)polls == POLLS ? MPI_Grequest_complete(request) : MPI_SUCCESS;
}

static int query(void *polls, MPI_Status *status) {
    return MPI_Status_set_elements(status, MPI_BYTE, *(int *)polls);
}

static int poll_task(MPIX_Async_thing thing) {
    return ++*(int *)MPIX_Async_get_state(thing) == POLLS ? MPIX_ASYNC_DONE : MPIX_ASYNC_NOPROGRESS;
}

static void polling(void) {
    MPIX_Grequest_class class;
    MPI_Status status;
    int polls, count;
    MPIX_Grequest_class_create(query, NULL, NULL, poll_request, NULL, &class);
    for (int way = 0; way < 2; way++) {
        polls = 0;
        if (way == 0)
            MPIX_Grequest_start(query, NULL, NULL, poll_request, NULL, &polls, &request);
        else
            MPIX_Grequest_class_allocate(class, &polls, &request);
        CHECK(!MPIX_Request_is_complete(request));
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK(count == POLLS);
    }
    polls = 0;
    MPIX_Async_start(poll_task, &polls, MPIX_STREAM_NULL);
    for (int i = 0; i < 2 * POLLS; i++)
        MPIX_Stream_progress(MPIX_STREAM_NULL);
    CHECK(polls == POLLS);
}

static void destroy(void *state) {
    destroyed += *(int *)state;
}

static void add_modulo(void *left, void *right, MPI_Count count, MPI_Datatype datatype, void *modulus) {
    CHECK(count == 1 && datatype == MPI_INT);
    *(int *)right = (*(int *)left + *(int *)right) % *(int *)modulus;
}

static void note(MPI_Comm comm, int code, void *class) {
    *(int *)class = comm == WORLD ? class_of(code) : -1;
}

static void closures(void) {
    int seven = 7, five = 5, sum, class = 0;
    MPI_Errhandler handler;
    MPI_Op op;
    MPIX_Op_create_x(add_modulo, destroy, 1, &seven, &op);
    MPI_Allreduce(&five, &sum, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
    CHECK(sum == 5 * size % 7 && destroyed == 7);
    MPIX_Comm_create_errhandler_x(note, destroy, &class, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(NULL, 0, MPI_INT, 0, -1, WORLD);
    CHECK(class == MPI_ERR_TAG && destroyed == 7);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(destroyed == 7 + MPI_ERR_TAG);
}

int MPIX_Threadcomm_init(MPI_Comm comm, int threads, MPI_Comm *threadcomm);

static void queries(void) {
    MPI_Count runs, bytes;
    MPI_Datatype column;
    MPIX_Iov iov[4];
    MPI_Comm comm;
    MPI_Info info;
    char text[MPI_MAX_ERROR_STRING];
    int flag, length;
    MPI_Type_vector(3, 2, 5, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPIX_Type_iov_len(column, 20, &runs, &bytes);
    CHECK(runs == 2 && bytes == 16);
    MPIX_Type_iov(column, 1, iov, 4, &runs);
    CHECK(runs == 2 && iov[1].iov_base == (void *)40 && iov[1].iov_len == 8);
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "key", "\x01\xab", 2);
    MPI_Info_get(info, "key", 10, text, &flag);
    CHECK(!strcmp(text, "01AB"));
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &flag);
    CHECK(!flag && !MPIX_Query_cuda_support());
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int code = MPIX_Threadcomm_init(comm, 2, &comm);
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_UNSUPPORTED_OPERATION && strstr(text, "does not support MPICH's thread comm"));
}

/* Messages with one tag match only between the streams that they name. */
static void streams(void) {
    MPIX_Stream all[3] = {MPIX_STREAM_NULL}, found;
    MPI_Request requests[9];
    MPI_Comm comm, copy;
    int values[9], next = (rank + 1) % size, previous = (rank + size - 1) % size, got;
    MPIX_Stream_create(MPI_INFO_NULL, &all[1]), MPIX_Stream_create(MPI_INFO_NULL, &all[2]);
    MPIX_Stream_comm_create_multiplex(WORLD, 3, all, &comm);
    MPI_Comm_dup(comm, &copy);
    CHECK(!MPIX_Comm_get_stream(copy, 2, &found) && found == all[2]);
    CHECK(!MPIX_Comm_get_stream(WORLD, 0, &found) && found == MPIX_STREAM_NULL);
    for (int pair = 0; pair < 9; pair++) {
        values[pair] = pair;
        MPIX_Stream_isend(&values[pair], 1, MPI_INT, next, 0, copy, pair / 3, pair % 3, &requests[pair]);
    }
    for (int pair = 8; pair >= 0; pair--) {
        MPIX_Stream_recv(&got, 1, MPI_INT, previous, 0, copy, pair / 3, pair % 3, MPI_STATUS_IGNORE);
        CHECK(got == pair);
    }
    MPI_Waitall(9, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_ARG, MPIX_Stream_send(&got, 1, MPI_INT, next, 0, comm, 3, 0));
    MPI_Comm_free(&comm), MPI_Comm_free(&copy);
    MPIX_Stream_free(&all[1]), MPIX_Stream_free(&all[2]);
    CHECK(all[1] == MPIX_STREAM_NULL);
}

/* Only MPICH's ABI has the operation. */
static void equality(void) {
#ifdef MPIX_EQUAL
    double values[3] = {1, 2, rank};
    int answer = -1;
    MPI_Allreduce(values, &answer, 2, MPI_DOUBLE, MPIX_EQUAL, WORLD);
    CHECK(answer == 1);
    MPI_Reduce(values, &answer, 3, MPI_DOUBLE, MPIX_EQUAL, 1, WORLD);
    CHECK(answer == (rank != 1));
#endif
}

MAIN(MPI_THREAD_SINGLE, CASE(equality), CASE(streams), CASE(polling), CASE(closures), CASE(queries))
