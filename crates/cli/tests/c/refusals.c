/* Wrong arguments that are easy to let pass, each beside the nearest call that is right. */
#include "check.h"

#define ACCEPTED(call) CHECK((call) == MPI_SUCCESS)

static int in[8], out[8], zero[2], one[] = {1, 1}, number;
static MPI_Request request;

static void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static void infos(void) {
    MPI_Info info;
    return_errors();
    MPI_Info_create(&info);
    REFUSED(MPI_ERR_INFO, MPI_Info_set(MPI_INFO_ENV, "key", "value"));
    REFUSED(MPI_ERR_INFO, MPI_Info_delete(MPI_INFO_ENV, "command"));
    REFUSED(MPI_ERR_ARG, MPI_Info_get(info, "key", 5, NULL, &number));
    REFUSED(MPI_ERR_ARG, MPI_Info_get_string(info, "key", (int[]){5}, NULL, &number));
    ACCEPTED(MPI_Info_get_string(info, "key", (int[]){0}, NULL, &number));
    REFUSED(MPI_ERR_INFO, MPI_Comm_set_info(WORLD, MPI_INFO_NULL));
    ACCEPTED(MPI_Comm_set_info(WORLD, info));
    CHECK(MPI_T_init_thread(99, &number) == MPI_T_ERR_INVALID);
}

static void datatypes(void) {
    MPI_Datatype none = MPI_DATATYPE_NULL, pair;
    MPI_Comm self = MPI_COMM_SELF;
    MPI_Status status = {0};
    return_errors();
    MPI_Type_contiguous(2, MPI_INT, &pair);
    REFUSED(MPI_ERR_TYPE, MPI_Pack_size(1, pair, self, &number));
    REFUSED(MPI_ERR_TYPE, MPI_Get_elements(&status, pair, &number));
    REFUSED(MPI_ERR_TYPE, MPI_Alltoallv(in, zero, zero, pair, out, zero, zero, MPI_INT, self));
    REFUSED(MPI_ERR_TYPE, MPI_Gatherv(in, 0, MPI_INT, out, zero, zero, none, 0, self));
    REFUSED(MPI_ERR_TYPE, MPI_Gather(in, 0, none, out, 0, MPI_INT, 0, self));
    REFUSED(MPI_ERR_TYPE, MPI_Allgather(in, 0, MPI_INT, out, 0, none, self));
    REFUSED(MPI_ERR_TYPE, MPI_Pack(in, 0, none, out, 4, zero, self));
    ACCEPTED(MPI_Bcast(in, 0, none, 0, self));
    ACCEPTED(MPI_Send(in, 0, none, MPI_PROC_NULL, 0, self));
    ACCEPTED(MPI_Gather(in, 1, MPI_INT, out, 1, rank ? none : MPI_INT, 0, WORLD));
    ACCEPTED(MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, none, out, one, zero, MPI_INT, self));
    MPI_Type_commit(&pair);
    REFUSED(MPI_ERR_OP, MPI_Allreduce(in, out, 1, pair, MPI_SUM, self));
    REFUSED(MPI_ERR_BUFFER, MPI_Alltoallv(in, (int[]){0, 1}, zero, MPI_INT, in, (int[]){0, 1}, zero, MPI_INT, WORLD));
}

static void topologies(void) {
    MPI_Comm self = MPI_COMM_SELF, graph;
    return_errors();
    MPI_Graph_create(self, 1, (int[]){2}, zero, 0, &graph);
    REFUSED(MPI_ERR_ARG, MPI_Graph_get(graph, 1, 1, in, out));
    ACCEPTED(MPI_Graph_get(graph, 1, 2, in, out));
    int *volatile unweighted = MPI_UNWEIGHTED;
    REFUSED(MPI_ERR_TOPOLOGY, MPI_Dist_graph_create_adjacent(self, 1, zero, unweighted, 1, zero, one, MPI_INFO_NULL, 0, &graph));
    ACCEPTED(MPI_Dist_graph_create_adjacent(self, 0, zero, unweighted, 0, zero, one, MPI_INFO_NULL, 0, &graph));
}

static void windows(void) {
    MPI_Win win;
    MPI_Win_create(out, sizeof out, sizeof *out, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_INFO, MPI_Win_set_info(win, MPI_INFO_NULL));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_fence(MPI_MODE_NOCHECK, win));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_post(MPI_GROUP_EMPTY, MPI_MODE_NOPRECEDE, win));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_start(MPI_GROUP_EMPTY, MPI_MODE_NOPUT, win));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOSTORE, win));
    ACCEPTED(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    REFUSED(MPI_ERR_TYPE, MPI_Put(in, 0, MPI_DATATYPE_NULL, 0, 0, 0, MPI_INT, win));
    REFUSED(MPI_ERR_OP, MPI_Accumulate(in, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win));
    REFUSED(MPI_ERR_TYPE, MPI_Accumulate(in, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win));
    ACCEPTED(MPI_Accumulate(in, 0, MPI_FLOAT, 0, 0, 0, MPI_INT, MPI_SUM, win));
    ACCEPTED(MPI_Accumulate(in, 1, MPI_INT32_T, 0, 0, 1, MPI_INT, MPI_SUM, win));
    ACCEPTED(MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, in + 1, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win));
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Rank 1 does its part only after rank 0 has tried to cancel. The request must then end as if nobody had. */
static void try_to_cancel(void) {
    MPI_Status status;
    if (rank == 0) {
        REFUSED(MPI_ERR_REQUEST, MPI_Cancel(&request));
        MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD);
    }
    ACCEPTED(MPI_Wait(&request, &status));
    MPI_Test_cancelled(&status, &number);
    CHECK(!number);
}

static void await_the_attempt(void) {
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE);
}

static void requests(void) {
    MPI_Comm copy;
    return_errors();
    REFUSED(MPI_ERR_ARG, MPI_Grequest_start(NULL, NULL, NULL, NULL, &request));
    REFUSED(MPI_ERR_ARG, MPI_Psend_init(in, 0, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request));
    await_the_attempt(), MPI_Ibarrier(WORLD, &request), try_to_cancel();
    await_the_attempt(), MPI_Comm_idup(WORLD, &copy, &request), try_to_cancel();
    await_the_attempt(), MPI_Isendrecv(in, 1, MPI_INT, 1 - rank, 0, out, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    try_to_cancel();
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
    await_the_attempt(), MPI_Start(&request), try_to_cancel(), MPI_Request_free(&request);

    in[0] = 5, in[1] = 6;
    if (rank == 0) MPI_Precv_init(out, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else MPI_Psend_init(in, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    await_the_attempt(), MPI_Start(&request);
    if (rank == 1) {
        REFUSED(MPI_ERR_REQUEST, MPI_Cancel(&request));
        MPI_Pready_range(0, 1, request);
    }
    try_to_cancel(), MPI_Request_free(&request);
    CHECK(rank == 1 || (out[0] == 5 && out[1] == 6));
}

MAIN(MPI_THREAD_SINGLE, CASE(infos), CASE(datatypes), CASE(topologies), CASE(windows), CASE(requests))
