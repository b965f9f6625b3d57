/* What programs ask about GPUs, and the calls that take their turn in a GPU's stream. */

static bool has_hint(MPI_Info info, const char *key, const char *wanted) {
    char value[MPI_MAX_INFO_VAL];
    int is_set;
    MPI_Info_get(info, key, sizeof value - 1, value, &is_set);
    return wanted ? is_set && !strcmp(value, wanted) : !is_set;
}

/* It runs with a request for cuda:managed and rocm. */
static void queries(void) {
    const char *supported = "mpi_memory_alloc_kinds", *asserted = "mpi_assert_memory_alloc_kinds";
    MPI_Info info, used;
    MPI_Session session;
    MPI_Comm comm;
    int flag;
    CHECK(MPIX_Query_cuda_support() && !MPIX_Query_hip_support());
    CHECK(!MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &flag) && flag);
    MPI_Comm_get_info(WORLD, &used);
    CHECK(has_hint(used, supported, "mpi,system,cuda,cuda:managed") && has_hint(used, asserted, NULL));
    MPI_Info_create(&info);
    MPI_Info_set(info, supported, "cuda:nonsense, cuda:device");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_info(session, &used);
    CHECK(has_hint(used, supported, "mpi,system,cuda,cuda:managed,cuda:device"));
    MPI_Session_finalize(&session);
    MPI_Info_set(info, asserted, "cuda:device,system");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Info_set(info, asserted, "rocm");
    MPI_Comm_set_info(comm, info);
    MPI_Comm_get_info(comm, &used);
    CHECK(has_hint(used, asserted, "cuda:device,system"));
    MPI_Comm_free(&comm);
}

static MPI_Comm comm_with_stream(CUstream *stream) {
    MPIX_Stream ours;
    MPI_Info info;
    MPI_Comm comm;
    enter_context();
    CU(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", stream, sizeof *stream);
    MPIX_Stream_create(info, &ours);
    MPIX_Stream_comm_create(WORLD, ours, &comm);
    MPIX_Stream_free(&ours);
    return comm;
}

static void copy_in(CUstream stream, struct buffer to, struct buffer from, size_t bytes) {
    if (side == TWIN) memcpy(AT(to), AT(from), bytes);
    else CU(cuMemcpyAsync, (uintptr_t)AT(to), (uintptr_t)AT(from), bytes, stream);
}

/* Each call needs the stream's work before it, and the work after it needs the call. Nothing waits in between. */
static void enqueued(void) {
    const int kinds[] = {ON_DEVICE, IN_POOL, PINNED}, lengths[] = {2, 20 * KIB, 300 * KIB};
    CUstream stream;
    MPI_Comm comm = comm_with_stream(&stream);
    EACH(kinds, k) EACH(lengths, i) {
        int count = lengths[i], bytes = 2 * count * sizeof(int);
        struct buffer first = new_buffer(ON_DEVICE, bytes, 0), out = new_buffer(kinds[k], bytes, 4),
                      in = new_buffer(kinds[k], bytes, 8), sums = new_buffer(kinds[k], bytes, 0),
                      last = new_buffer(ON_DEVICE, bytes, 0);
        MPI_Request requests[2];
        MPI_Status statuses[2], status;
        MPI_Datatype spaced;
        STEP("%d items of kind %d", count, kinds[k]);
        MPI_Type_vector(count, 1, 2, MPI_INT, &spaced);
        MPI_Type_commit(&spaced);
        ON_BOTH_SIDES {
            copy_in(stream, out, first, bytes);
            /* The receives have room to spare, which must stay as it is. */
            if (side == TWIN) {
                MPI_Sendrecv(AT(out), count - 1, MPI_INT, NEXT, 1, AT(in), 1, spaced, PREVIOUS, 1, WORLD, statuses);
                MPI_Allreduce(AT(in), AT(sums), 2 * count, MPI_UNSIGNED, MPI_SUM, WORLD);
                if (rank == 0) MPI_Send(AT(sums), 1, spaced, 1, 2, WORLD);
                if (rank == 1) MPI_Recv(AT(out), 2 * count, MPI_INT, 0, 2, WORLD, &status);
            } else {
                MPIX_Irecv_enqueue(AT(in), 1, spaced, PREVIOUS, 3, comm, &requests[0]);
                MPIX_Isend_enqueue(AT(out), count - 1, MPI_INT, NEXT, 3, comm, &requests[1]);
                MPIX_Waitall_enqueue(2, requests, statuses);
                MPIX_Allreduce_enqueue(AT(in), AT(sums), 2 * count, MPI_UNSIGNED, MPI_SUM, comm);
                if (rank == 0) MPIX_Send_enqueue(AT(sums), 1, spaced, 1, 4, comm);
                if (rank == 1) MPIX_Recv_enqueue(AT(out), 2 * count, MPI_INT, 0, MPI_ANY_TAG, comm, &status);
            }
            copy_in(stream, last, out, bytes);
        }
        MPI_Type_free(&spaced);
        CU(cuStreamSynchronize, stream);
        CHECK(statuses[0].MPI_TAG == 3 && requests[0] == MPI_REQUEST_NULL && (rank != 1 || status.MPI_TAG == 4));
        DROP(first), DROP(out), DROP(in), DROP(sums), DROP(last);
    }
    MPI_Comm_free(&comm);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_COMM, MPIX_Send_enqueue(&rank, 1, MPI_INT, NEXT, 0, WORLD));
}

/* A receive that is put in the stream before its message is even sent must not hold the caller up. */
static void enqueued_early(void) {
    CUstream stream;
    MPI_Comm comm = comm_with_stream(&stream);
    struct buffer out = new_buffer(ON_HOST, MIB, 0), in = new_buffer(ON_DEVICE, MIB, 0);
    pass_on(out.twin, in.twin, MIB);
    MPIX_Recv_enqueue(in.actual, MIB, MPI_BYTE, PREVIOUS, 0, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Send(out.actual, MIB, MPI_BYTE, NEXT, 0, comm);
    CU(cuStreamSynchronize, stream);
    DROP(out), DROP(in);
    MPI_Comm_free(&comm);
}

static void pause_stream(void *unused) { usleep(200000); }

/* Collectives match in the order of their calls, however late a stream gets to its own. */
static void enqueued_order(void) {
    CUstream stream;
    MPI_Comm comm = comm_with_stream(&stream);
    int *ones = allocate(PINNED, sizeof *ones), thousands = 1000;
    *ones = 1;
    if (rank == 1) CU(cuLaunchHostFunc, stream, pause_stream, NULL);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, ones, 1, MPI_INT, MPI_SUM, comm);
    if (rank == 0) usleep(100000);
    MPI_Allreduce(MPI_IN_PLACE, &thousands, 1, MPI_INT, MPI_SUM, comm);
    CU(cuStreamSynchronize, stream);
    CHECK(*ones == size && thousands == 1000 * size);
}

/* It runs with no room for spare memory. Freeing that would wait for the stream, which waits for the send. */
static void enqueued_during_reduction(void) {
    CUstream stream;
    MPI_Comm comm = comm_with_stream(&stream);
    void *in = allocate(ON_DEVICE, MIB), *out = allocate(ON_DEVICE, MIB), *room = allocate(ON_DEVICE, 8);
    int got = -1;
    MPIX_Recv_enqueue(room, 1, MPI_INT, PREVIOUS, 0, comm, MPI_STATUS_IGNORE);
    MPI_Scan(in, out, MIB / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    MPI_Send(&rank, 1, MPI_INT, NEXT, 0, comm);
    CU(cuStreamSynchronize, stream);
    transfer(ON_DEVICE, &got, room, sizeof got);
    CHECK(got == PREVIOUS);
}
