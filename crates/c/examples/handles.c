/* A library for `handles.rs`. It is built for MPICH or for Open MPI, with that one's own header. */
#include <assert.h>
#include <mpi.h>
#include <stdint.h>

/* The rank in the group, which it swaps for that of the other ranks. */
int lib_others(MPI_Group *group) {
    MPI_Group world;
    int rank;
    MPI_Group_rank(*group, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_difference(world, *group, group);
    MPI_Group_free(&world);
    return rank;
}

MPI_Comm lib_world(void) { return MPI_COMM_WORLD; }

void lib_all_reduce(void *data, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    MPI_Allreduce(MPI_IN_PLACE, data, count, type, op, comm);
}

/* Two of the type, with a gap of one, as a library makes it that takes types apart. */
MPI_Datatype lib_spread(MPI_Datatype type) {
    MPI_Datatype fields, members[2], rebuilt, spread;
    MPI_Aint bounds[2], offsets[2];
    int numbers[3];
    MPI_Type_get_contents(type, 0, 2, 1, numbers, bounds, &fields);
    MPI_Type_get_contents(fields, 3, 2, 2, numbers, offsets, members);
    assert(members[0] == MPI_UINT8_T && members[1] == MPI_UINT16_T);
    MPI_Type_create_struct(numbers[0], numbers + 1, offsets, members, &rebuilt);
    MPI_Type_create_hvector(2, 1, 2 * bounds[1], rebuilt, &spread);
    MPI_Type_free(&fields), MPI_Type_free(&rebuilt);
    return spread;
}

static void append(void *left, void *right, int *count, MPI_Datatype *type) {
    assert(*type == MPI_INT32_T);
    for (int i = 0; i < *count; i++) ((int32_t *)right)[i] += 10 * ((int32_t *)left)[i];
}

MPI_Op lib_op(int is_own) {
    MPI_Op op = MPI_MAX;
    if (is_own) MPI_Op_create(append, 0, &op);
    return op;
}

void lib_free(MPI_Group group, MPI_Datatype type, MPI_Op op) {
    MPI_Group_free(&group), MPI_Type_free(&type), MPI_Op_free(&op);
}

MPI_Request lib_start_receive(int *buffer, int count, int tag) {
    MPI_Request request;
    MPI_Irecv(buffer, count, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &request);
    return request;
}

const MPI_Status *lib_wait(MPI_Request request) {
    static MPI_Status status;
    MPI_Wait(&request, &status);
    return &status;
}

int lib_receive(MPI_Message message) {
    int number;
    MPI_Mrecv(&number, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    return number;
}
