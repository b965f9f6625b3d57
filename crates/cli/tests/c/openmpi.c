/* What only Open MPI's ABI has. */
#include "check.h"
#include <mpi-ext.h>

static MPI_Comm seen;

static void remember(MPI_Comm *comm, int *code, ...) {
    seen = *comm;
}

static void handles(void) {
    CHECK(MPI_Comm_c2f(WORLD) == 0 && MPI_Comm_c2f(MPI_COMM_NULL) == 2 && MPI_Type_c2f(MPI_INTEGER) == 7);
    CHECK(MPI_Op_f2c(3) == MPI_SUM && MPI_Request_f2c(0) == MPI_REQUEST_NULL && MPI_File_f2c(0) == MPI_FILE_NULL);

    int keys[2], found[2], *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[0], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_set_attr(WORLD, keys[i], &rank);
    MPI_Comm_dup(WORLD, &copy);
    for (int i = 0; i < 2; i++) MPI_Comm_get_attr(copy, keys[i], &value, &found[i]);
    CHECK(found[0] && !found[1] && value == &rank && MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy);

    /* Programs for Open MPI compare codes with classes. */
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD) == MPI_ERR_RANK && seen == WORLD);
    CHECK(MPI_Send(NULL, 0, NULL, 0, 0, WORLD) == MPI_ERR_TYPE);
    MPI_Comm_free(&copy);
    CHECK(copy == MPI_COMM_NULL);

    int members;
    MPI_Comm_split_type(WORLD, OMPI_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &copy);
    MPI_Comm_size(copy, &members);
    CHECK(members == size);
}

static void extensions(void) {
    int sum = 0;
    MPI_Request request;
    MPIX_Allreduce_init(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    CHECK(sum == size * size);

#if OMPI_MAJOR_VERSION >= 5
    int is_revoked, acknowledged;
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPIX_Comm_is_revoked(copy, &is_revoked);
    MPIX_Comm_ack_failed(copy, size, &acknowledged);
    CHECK(!is_revoked && acknowledged == 0 && !MPIX_Query_rocm_support());
    MPI_Barrier(WORLD);
    if (rank == 0) MPIX_Comm_revoke(copy);
    while (!is_revoked) MPIX_Comm_is_revoked(copy, &is_revoked);

    /* Agreement works on a revoked communicator, and several end in the order of their starts. */
    int flags[3] = {~(1 << rank), ~(4 << rank), ~(16 << rank)};
    MPI_Request agreements[2];
    MPIX_Comm_iagree(copy, &flags[0], &agreements[0]);
    MPIX_Comm_iagree(copy, &flags[1], &agreements[1]);
    MPIX_Comm_agree(copy, &flags[2]);
    MPI_Waitall(2, agreements, MPI_STATUSES_IGNORE);
    CHECK(flags[0] == ~3 && flags[1] == ~12 && flags[2] == ~48);
    MPI_Comm_free(&copy);

    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPIX_Comm_revoke(copy);
    CHECK(MPI_Barrier(copy) == MPIX_ERR_REVOKED);
    MPI_Comm_free(&copy);

    int *survives, found;
    MPI_Comm_get_attr(WORLD, MPI_FT, &survives, &found);
    CHECK(found && !*survives);
#endif
}

MAIN(MPI_THREAD_SINGLE, CASE(handles), CASE(extensions))
