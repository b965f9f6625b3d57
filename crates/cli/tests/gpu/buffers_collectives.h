/* Every collective, in every form. They need three ranks or more. */

enum collective {
    BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
    NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW,
    REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN, COLLECTIVES
};
enum { MOST_RANKS = 16 };

struct call {
    enum collective which;
    int form, root;
    bool in_place;
    /* Both buffers have a block of that many items for each rank. */
    int count;
    MPI_Datatype type;
    MPI_Op op;
};

static MPI_Comm circle;

static void run_collective(struct call call, void *out, void *in) {
    int form = call.form, root = call.root, n = call.count, all = n * size;
    /* Uneven blocks lie in reverse order, and some leave a hole. */
    int counts[MOST_RANKS], pairs[MOST_RANKS], starts[MOST_RANKS], bytes[MOST_RANKS], evens[MOST_RANKS];
    MPI_Datatype type = call.type, types[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS], lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    for (int i = 0; i < size; i++) {
        counts[i] = n - i % 2, pairs[i] = n - (i + rank) % 2, evens[i] = n, types[i] = type;
        starts[i] = (size - 1 - i) * n, addresses[i] = bytes[i] = starts[i] * extent;
    }
    void *source = call.in_place ? MPI_IN_PLACE : out, *gathered = rank == root ? source : out;
    void *scattered = call.in_place && rank == root ? MPI_IN_PLACE : in;
    switch (call.which) {
#define RUN(WHICH, ...) case WHICH: IN_FORM(__VA_ARGS__); break
        RUN(BCAST, Bcast, bcast, in, all, type, root, WORLD);
        RUN(GATHER, Gather, gather, gathered, n, type, in, n, type, root, WORLD);
        RUN(GATHERV, Gatherv, gatherv, gathered, counts[rank], type, in, counts, starts, type, root, WORLD);
        RUN(SCATTER, Scatter, scatter, out, n, type, scattered, n, type, root, WORLD);
        RUN(SCATTERV, Scatterv, scatterv, out, counts, starts, type, scattered, counts[rank], type, root, WORLD);
        RUN(ALLGATHER, Allgather, allgather, source, n, type, in, n, type, WORLD);
        RUN(ALLGATHERV, Allgatherv, allgatherv, source, counts[rank], type, in, counts, starts, type, WORLD);
        RUN(ALLTOALL, Alltoall, alltoall, source, n, type, in, n, type, WORLD);
        RUN(ALLTOALLV, Alltoallv, alltoallv, source, pairs, starts, type, in, pairs, starts, type, WORLD);
        RUN(ALLTOALLW, Alltoallw, alltoallw, source, pairs, bytes, types, in, pairs, bytes, types, WORLD);
        RUN(NEIGHBOR_ALLGATHER, Neighbor_allgather, neighbor_allgather, out, n, type, in, n, type, circle);
        RUN(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, neighbor_allgatherv, out, n, type, in, evens, starts, type,
            circle);
        RUN(NEIGHBOR_ALLTOALL, Neighbor_alltoall, neighbor_alltoall, out, n, type, in, n, type, circle);
        RUN(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, neighbor_alltoallv, out, evens, starts, type, in, evens, starts,
            type, circle);
        RUN(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, neighbor_alltoallw, out, evens, addresses, types, in, evens,
            addresses, types, circle);
        RUN(REDUCE, Reduce, reduce, gathered, in, all, type, call.op, root, WORLD);
        RUN(ALLREDUCE, Allreduce, allreduce, source, in, all, type, call.op, WORLD);
        RUN(REDUCE_SCATTER, Reduce_scatter, reduce_scatter, source, in, counts, type, call.op, WORLD);
        RUN(REDUCE_SCATTER_BLOCK, Reduce_scatter_block, reduce_scatter_block, source, in, n, type, call.op, WORLD);
        RUN(SCAN, Scan, scan, source, in, all, type, call.op, WORLD);
        RUN(EXSCAN, Exscan, exscan, source, in, all, type, call.op, WORLD);
    default: CHECK(false);
    }
}

/* All buffers are on the device, or all but one rank's, or each is of another kind. */
enum mix { ALL_ON_DEVICE, ONE_ON_HOST, ALL_KINDS, MIXES };

static void check_collective(struct call call, enum mix mix) {
    static int turn;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(call.type, &lower, &extent);
    if (turn++ == 0) MPI_Cart_create(WORLD, 1, &size, &(int){true}, false, &circle);
    int kind = mix == ALL_KINDS ? turn + rank : mix == ONE_ON_HOST && rank == turn / 2 % size ? ON_HOST : ON_DEVICE;
    size_t bytes = call.count * size * extent;
    struct buffer out = new_buffer(kind, bytes, turn % 3 * 8);
    struct buffer in = new_buffer(mix == ALL_KINDS ? kind + turn / MEMORY_KINDS : kind, bytes, turn % 4 * 8);
    call.root = turn / 3 % size;
    STEP("call %d, form %d, mix %d, %d items, in place %d", call.which, call.form, mix, call.count, call.in_place);
    ON_BOTH_SIDES run_collective(call, AT(out), AT(in));
    /* What follows a scattered result in place is undefined. */
    if (call.in_place && (call.which == REDUCE_SCATTER || call.which == REDUCE_SCATTER_BLOCK)) {
        size_t end = (call.count - (call.which == REDUCE_SCATTER && rank % 2)) * extent;
        transfer(in.kind, in.twin + in.offset + end, in.actual + in.offset + end, bytes - end);
    }
    DROP(out), DROP(in);
}

/* Each item is a word and a hole. */
static MPI_Datatype spaced_words(void) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_UINT64_T, 0, 2 * sizeof(uint64_t), &type);
    MPI_Type_commit(&type);
    return type;
}

static void short_collectives(void) {
    const int counts[] = {1, 300, 9000};
    MPI_Datatype spaced = spaced_words();
    for (int which = 0; which < COLLECTIVES; which++)
        for (int form = 0; form < 3; form++)
            for (int i = 0; i < 2 * COUNT(counts); i++) {
                MPI_Datatype type = which < REDUCE && (form + i) % 4 == 3 ? spaced : MPI_UINT64_T;
                struct call call = {which, form, 0, i % 2, counts[i / 2], type, MPI_SUM};
                check_collective(call, (form + i / 2) % MIXES);
            }
    MPI_Type_free(&spaced);
}

static void long_collectives(void) {
    for (int which = 0; which < COLLECTIVES; which++)
        for (int form = 0; form < 3; form++) {
            struct call call = {which, form, 0, (which + form) % 2, MIB / 8 + 3, MPI_UINT64_T, MPI_SUM};
            check_collective(call, form == 0 ? ALL_ON_DEVICE : (which + form) % MIXES);
        }
}

/* It does not commute, and it would fault on a device's address. */
static void scramble(void *left, void *right, int *count, MPI_Datatype *type) {
    uint64_t *first = left, *second = right;
    for (int i = 0, stride = *type == MPI_UINT64_T ? 1 : 2; i < *count * stride; i += stride)
        second[i] = (first[i] << 7 | first[i] >> 57) * 3 + second[i];
}

static void own_operations(void) {
    MPI_Datatype spaced = spaced_words();
    MPI_Op op;
    MPI_Op_create(scramble, false, &op);
    for (int which = REDUCE; which < COLLECTIVES; which++)
        for (int i = 0; i < 12; i++) {
            struct call call = {which, i % 3, 0, i / 2 % 2, i < 6 ? 5 : 20000, i % 2 ? spaced : MPI_UINT64_T, op};
            check_collective(call, (which + i / 4) % MIXES);
        }
    for (int turn = 0; turn < MEMORY_KINDS * MEMORY_KINDS; turn++) {
        struct buffer in = new_buffer(turn, 16 * 9001, 8), inout = new_buffer(turn / MEMORY_KINDS, 16 * 9001, 0);
        STEP("MPI_Reduce_local from kind %d", in.kind);
        ON_BOTH_SIDES MPI_Reduce_local(AT(in), AT(inout), 9001, turn % 2 ? spaced : MPI_UINT64_T, op);
        DROP(in), DROP(inout);
    }
    MPI_Op_free(&op), MPI_Type_free(&spaced);
}
