/* Which way the data goes, as the counters tell, and the cache of mappings. */

/* One mapping serves all messages from an allocation. */
static void by_ipc(void) {
    enum { BYTES = 64 * KIB + 1, ROUNDS = 5 };
    struct gauge shared = COUNTER("gpu_ipc_bytes"), staged = COUNTER("gpu_staged_bytes");
    struct gauge opens = COUNTER("gpu_ipc_opens"), unshared = COUNTER("gpu_unshared_messages");
    struct buffer out = new_buffer(ON_DEVICE, ROUNDS * BYTES, 7), in = new_buffer(ON_DEVICE, ROUNDS * BYTES, 0);
    ON_BOTH_SIDES for (int i = 0; i < ROUNDS; i++) pass_on(AT(out) + i * BYTES, AT(in) + i * BYTES, BYTES);
    CHECK(total(shared) >= size * ROUNDS * BYTES && total(staged) == 0 && total(unshared) == 0);
    CHECK(total(opens) == size && total(LEVEL("gpu_ipc_mappings")) == size);
    DROP(out), DROP(in);
}

/* It runs where IPC is out of reach, switched off or refused. Staging pins its buffers once. */
static void by_staging(void) {
    struct gauge shared = COUNTER("gpu_ipc_bytes"), staged = COUNTER("gpu_staged_bytes");
    struct gauge pinned = LEVEL("gpu_pinned_bytes");
    enum { ROUNDS = 24 };
    for (int round = 0; round < ROUNDS; round++) ring(ON_DEVICE, ON_DEVICE, 2 * MIB);
    CHECK(total(shared) == 0 && total(staged) >= size * ROUNDS * 2 * MIB && reading(pinned) < ROUNDS * 2 * MIB);
}

static void pool(void) {
    struct gauge shared = COUNTER("gpu_ipc_bytes"), staged = COUNTER("gpu_staged_bytes");
    struct gauge unshared = COUNTER("gpu_unshared_messages");
    ring(IN_POOL, IN_POOL, 8);
    CHECK(total(unshared) == 0);
    ring(IN_POOL, IN_POOL, MIB);
    CHECK(total(shared) == 0 && total(staged) >= size * MIB && total(unshared) == size);
}

/* Returns how many kernels a long sum took, or else the packing of an irregular type. */
static long kernels_for(bool sums) {
    enum { GRAINS = 4400 };
    struct gauge kernels = COUNTER("gpu_kernels");
    struct buffer out = new_buffer(ON_DEVICE, span(GRAINS), 0), in = new_buffer(ON_DEVICE, span(GRAINS), 0);
    MPI_Datatype type = shaped(INDEXED, GRAINS);
    ON_BOTH_SIDES {
        if (sums) MPI_Reduce_local(AT(out), AT(in), GRAINS * GRAIN, MPI_INT, MPI_SUM);
        else MPI_Pack(AT(out), 1, type, AT(in), span(GRAINS), &(int){0}, WORLD);
    }
    MPI_Type_free(&type);
    DROP(out), DROP(in);
    return reading(kernels);
}

static void by_kernels(void) { CHECK(kernels_for(true) > 0), CHECK(kernels_for(false) > 0); }

static void without_kernels(void) { CHECK(kernels_for(true) == 0), CHECK(kernels_for(false) == 0); }

/* The receiver still has a mapping of the allocation that was at this address. Some are larger than the last. */
static void reused_address(void) {
    struct buffer in = new_buffer(ON_DEVICE, 4 * MIB, 0);
    int reuses = 0;
    void *last = NULL;
    for (int round = 0; round < 12; round++) {
        int bytes = (1 + round / 2 % 3) * MIB;
        struct buffer out = new_buffer(ON_DEVICE, bytes, 0);
        reuses += out.actual == last, last = out.actual;
        STEP("round %d", round);
        ON_BOTH_SIDES pass_on(AT(out), AT(in), bytes);
        VERIFY(in), DROP(out);
    }
    DROP(in);
    /* A real driver makes no promise. */
    CHECK(reuses > 0 || !dlsym(driver, "stand_in"));
}

/* More allocations than the cache holds, first one by one and then all at once. */
static void many_mappings(void) {
    enum { ALLOCATIONS = 80, MOST_MAPPINGS = 64, BYTES = 70 * KIB };
    struct buffer out[ALLOCATIONS], in = new_buffer(ON_DEVICE, ALLOCATIONS * BYTES, 0);
    struct gauge mappings = LEVEL("gpu_ipc_mappings"), opens = COUNTER("gpu_ipc_opens");
    MPI_Request requests[2 * ALLOCATIONS];
    EACH(out, i) {
        out[i] = new_buffer(ON_DEVICE, BYTES, 0);
        ON_BOTH_SIDES pass_on(AT(out[i]), AT(in) + i * BYTES, BYTES);
        CHECK(reading(mappings) <= MOST_MAPPINGS);
    }
    VERIFY(in), refill(in);
    CHECK(total(opens) == size * ALLOCATIONS);
    ON_BOTH_SIDES {
        EACH(out, i) MPI_Irecv(AT(in) + i * BYTES, BYTES, MPI_BYTE, PREVIOUS, 0, WORLD, &requests[i]);
        EACH(out, i) MPI_Isend(AT(out[i]), BYTES, MPI_BYTE, NEXT, 0, WORLD, &requests[ALLOCATIONS + i]);
        MPI_Waitall(COUNT(requests), requests, MPI_STATUSES_IGNORE);
    }
    CHECK(reading(mappings) <= MOST_MAPPINGS);
    DROP(in);
    EACH(out, i) DROP(out[i]);
}

/* It runs with a limit on mapped bytes that the allocation is beyond. */
static void one_arena(void) {
    struct gauge opens = COUNTER("gpu_ipc_opens");
    char *arena = allocate(ON_DEVICE, 4 * MIB);
    for (int i = 0; i < 5; i++) pass_on(arena, arena + MIB, MIB);
    CHECK(reading(opens) == 1);
}

/* Ranks that share a GPU take turns there, so only a longer sum is worth its kernels. */
static void in_turns(void) {
    for (int bytes = MIB; bytes <= 4 * MIB; bytes *= 4) {
        struct buffer sums = new_buffer(ON_DEVICE, bytes, 0);
        MPI_Allreduce(MPI_IN_PLACE, sums.actual, 1, MPI_UINT64_T, MPI_BAND, WORLD);
        refill(sums);
        struct gauge kernels = COUNTER("gpu_kernels");
        ON_BOTH_SIDES MPI_Allreduce(MPI_IN_PLACE, AT(sums), bytes / 8, MPI_UINT64_T, MPI_SUM, WORLD);
        CHECK((reading(kernels) > 0) == (bytes > MIB));
        DROP(sums);
    }
}

/* The faces of a small box need no kernel on their way to the host and back. */
static void faces(void) {
    enum { EDGE = 20, INNER = EDGE - 2 };
    struct gauge kernels = COUNTER("gpu_kernels");
    struct buffer out = new_buffer(ON_DEVICE, EDGE * EDGE * EDGE * 8, 0), in = new_buffer(ON_DEVICE, out.total, 0);
    for (int axis = 0; axis < 3; axis++) {
        int extents[] = {INNER, INNER, INNER};
        MPI_Datatype face;
        extents[axis] = 2;
        MPI_Type_create_subarray(3, (int[]){EDGE, EDGE, EDGE}, extents, (int[]){1, 1, 1}, MPI_ORDER_C, MPI_DOUBLE, &face);
        MPI_Type_commit(&face);
        ON_BOTH_SIDES MPI_Sendrecv(AT(out), 1, face, NEXT, 0, AT(in), 1, face, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Type_free(&face);
        VERIFY(in);
    }
    CHECK(reading(kernels) == 0);
    DROP(out), DROP(in);
}
