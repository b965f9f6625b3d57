/* When the driver appears, who has a context, and what the driver has yet to do when MPI is called. */

static void short_and_long(int from_kind, int to_kind) { ring(from_kind, to_kind, 8), ring(from_kind, to_kind, MIB); }

static void loaded_first(void) {
    CHECK(context);
    short_and_long(ON_DEVICE, ON_DEVICE);
}

/* Long buffers then get mappings of their own, which only the driver can tell from a device's. */
static void leave_the_heap(void) { mallopt(M_MMAP_MAX, 1000); }

/* What the library has learnt at one stage must not mislead it at the next. */
static void loaded_late(void) {
    leave_the_heap();
    short_and_long(ON_HOST, ON_HOST);
    load_driver();
    short_and_long(ON_HOST, ON_HOST);
    CU(cuInit, 0);
    short_and_long(ON_HOST, ON_HOST);
    short_and_long(ON_DEVICE, ON_DEVICE);
}

/* The driver is outside the loader's path, so the library cannot find it before the program has. */
static void loaded_by_path(void) {
    CHECK(!MPIX_Query_cuda_support() && dlopen(getenv("DRIVER"), RTLD_NOW | RTLD_LOCAL));
    ring(ON_DEVICE, ON_DEVICE, MIB), ring(ON_DEVICE, ON_DEVICE, 8);
}

static bool has_context(void) {
    CUcontext current;
    unsigned flags;
    int is_active;
    CU(cuCtxGetCurrent, &current);
    CU(cuDevicePrimaryCtxGetState, 0, &flags, &is_active);
    return current || is_active;
}

/* Rank 1 gets none even when its peer's buffers are on the device. */
static void no_context(void) {
    leave_the_heap();
    CU(cuInit, 0);
    short_and_long(ON_HOST, ON_HOST);
    CHECK(!has_context());
    int kind = rank == 0 ? ON_DEVICE : ON_HOST;
    struct buffer sums = new_buffer(kind, MIB, 0);
    short_and_long(kind, kind);
    ON_BOTH_SIDES MPI_Allreduce(MPI_IN_PLACE, AT(sums), MIB / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    DROP(sums);
    CHECK(has_context() == (rank == 0));
}

static void *communicate_without_context(void *kind) {
    CUcontext current;
    short_and_long((intptr_t)kind, (intptr_t)kind);
    CU(cuCtxGetCurrent, &current);
    CHECK(!current);
    return NULL;
}

/* The pool comes first, since its memory does not tell its context. */
static void other_thread(void) {
    enter_context();
    for (intptr_t i = 0; i < MEMORY_KINDS; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, communicate_without_context, (void *)(IN_POOL + i)));
        CHECK(!pthread_join(thread, NULL));
    }
}

/* These calls may return before their bytes have landed. Programs send at once all the same. */
static void late_writes(void) {
    const int kinds[] = {ON_DEVICE, IN_POOL, MANAGED}, lengths[] = {8, 30 * KIB, MIB};
    EACH(kinds, k) EACH(lengths, i) for (int first = 0; first < 2; first++) {
        int bytes = lengths[i];
        struct buffer out = new_buffer(kinds[k], bytes, 0), in = new_buffer(ON_DEVICE, bytes, 0);
        /* The library has not seen the allocation before the first round. */
        for (int round = 0; round < 3; round++) {
            int value = random_word() % 256;
            STEP("%d bytes of kind %d, round %d", bytes, kinds[k], round);
            memset(out.twin, value, bytes);
            pass_on(out.twin, in.twin, bytes);
            if ((first + round) % 2) CU(cuMemsetD8_v2, (uintptr_t)out.actual, value, bytes);
            else CU(cuMemcpyHtoD_v2, (uintptr_t)out.actual, out.twin, bytes);
            pass_on(out.actual, in.actual, bytes);
            VERIFY(in);
        }
        /* Nor may a late write land on top of a message. */
        pass_on(out.twin, in.twin, bytes);
        CU(cuMemsetD8_v2, (uintptr_t)in.actual, 0, bytes);
        pass_on(out.actual, in.actual, bytes);
        DROP(out), DROP(in);
    }
}

/* It runs with RANKWIRE_GPU=off. The library then takes managed memory for the host's, which it can. */
static void switched_off(void) {
    struct gauge staged = COUNTER("gpu_staged_bytes");
    ring(MANAGED, PINNED, 8), ring(PINNED, MANAGED, KIB);
    CHECK(total(staged) == 0 && total(LEVEL("gpu_pinned_bytes")) == 0);
}
