/* Bad buffers and a failing driver give errors that say what happened, and the library goes on. */
#include <sys/mman.h>

#define REFUSED_BY(class, Name, ...) says(MPI_##Name(__VA_ARGS__), class, "MPI_" #Name)

static void says(int code, int class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (class_of(code) == class && strstr(text, words)) return;
    fprintf(stderr, "rank %d: %s: wanted class %d and \"%s\", got class %d and \"%s\"\n", rank, step, class, words,
            class_of(code), text);
    exit(1);
}

static void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* Rank 0's send must fail. Rank 1's receive must then fail too, or never match. Returns the sender's error. */
static int doomed_send(const void *data, int bytes) {
    void *room = malloc(bytes);
    MPI_Request request;
    MPI_Status status;
    int code = MPI_SUCCESS, is_cancelled;
    if (rank == 0) code = MPI_Send(data, bytes, MPI_BYTE, 1, 1, WORLD);
    else MPI_Irecv(room, bytes, MPI_BYTE, 0, 1, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 1 && (MPI_Cancel(&request), MPI_Wait(&request, &status) == MPI_SUCCESS)) {
        MPI_Test_cancelled(&status, &is_cancelled);
        if (!is_cancelled) fprintf(stderr, "%s: the receive succeeded, though its send cannot have\n", step), exit(1);
    }
    MPI_Barrier(WORLD);
    free(room);
    return code;
}

static void refuse_to_send(const void *data, int bytes) {
    STEP("%d bytes", bytes);
    int code = doomed_send(data, bytes);
    if (rank == 0) says(code, MPI_ERR_BUFFER, "MPI_Send");
}

static void overrun(void) {
    enum { BYTES = 2 * MIB };
    char *data = allocate(ON_DEVICE, BYTES), *host = malloc(2 * BYTES);
    MPI_Datatype strided;
    MPI_Request request;
    return_errors();
    refuse_to_send(data, BYTES + 1);
    refuse_to_send(data + BYTES - 4, 8);
    STEP("other calls");
    REFUSED_BY(MPI_ERR_BUFFER, Allreduce, host, data, BYTES / 4 + 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED_BY(MPI_ERR_BUFFER, Allgather, host, BYTES / size + 1, MPI_BYTE, data, BYTES / size + 1, MPI_BYTE, WORLD);
    REFUSED_BY(MPI_ERR_BUFFER, Pack, data, BYTES + 1, MPI_BYTE, host, 2 * BYTES, &(int){0}, WORLD);
    /* The second int of these lies across the allocation's end, or across its start. */
    for (int i = 0; i < 2; i++) {
        STEP(i ? "a negative stride" : "a stride");
        MPI_Type_create_hvector(2, 1, i ? -10 : BYTES - 10, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        REFUSED_BY(MPI_ERR_BUFFER, Isend, data + 8, 1, strided, NEXT, 0, WORLD, &request);
        MPI_Type_free(&strided);
    }
    short_and_long(ON_DEVICE, ON_DEVICE);
    release(ON_DEVICE, data), free(host);
}

/* The message is as long as the count says, so it cannot fit. */
static void receive_overrun(void) {
    enum { BYTES = 2 * MIB };
    char *data = allocate(ON_DEVICE, BYTES), *host = calloc(BYTES, 1);
    MPI_Request request;
    return_errors();
    for (int is_long = 0; is_long < 2; is_long++)
        for (int lacking = 0; lacking < 2; lacking++) {
            int bytes = is_long ? BYTES : 8;
            STEP("%d bytes, and room for %d fewer", bytes, lacking);
            MPI_Isend(host, bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
            int code = MPI_Recv(data + BYTES - bytes + lacking, 2 * BYTES, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(class_of(code) == (lacking ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    MPI_Datatype triple;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    CHECK(!MPI_Sendrecv(host, 100, triple, NEXT, 0, data, BYTES, triple, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE));
    short_and_long(ON_DEVICE, ON_DEVICE);
    release(ON_DEVICE, data), free(host);
}

static void freed(void) {
    void *data = allocate(ON_DEVICE, 4 * MIB), *other = allocate(ON_DEVICE, 4 * MIB);
    return_errors();
    /* The library has known it as good. */
    pass_on(data, other, 8);
    release(ON_DEVICE, data);
    refuse_to_send(data, 8), refuse_to_send(data, MIB);
    short_and_long(ON_DEVICE, ON_DEVICE);
    release(ON_DEVICE, other);
}

/* The range stays reserved, so that nothing else comes to lie there. */
static void unmapped(void) {
    void *data = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return_errors();
    short_and_long(ON_DEVICE, ON_DEVICE);
    refuse_to_send(data, 8), refuse_to_send(data, MIB);
    CHECK(MPI_Sendrecv(data, MIB, MPI_BYTE, MPI_PROC_NULL, 0, data, MIB, MPI_BYTE, MPI_PROC_NULL, 0, WORLD,
                       MPI_STATUS_IGNORE) == MPI_SUCCESS);
    short_and_long(ON_DEVICE, ON_DEVICE);
}

/* Where there is no driver, only long buffers are looked at. */
static void unmapped_without_driver(void) {
    return_errors();
    refuse_to_send(mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB);
}

static void blames_the_driver(int code) {
    says(code, MPI_ERR_OTHER, "cuMemcpyAsync");
    says(code, MPI_ERR_OTHER, dlsym(driver, "cuGetErrorName") ? "CUDA_ERROR_ECC_UNCORRECTABLE" : "214");
}

/* The only copy of a short message fails, or the second of a long one. The pool's memory is always staged. */
static void failing_copy(void) {
    enum { LONG = 16 * MIB };
    void *data = allocate(IN_POOL, LONG), *host = calloc(LONG, 1);
    struct stand_in *stand_in = driver_symbol("stand_in");
    return_errors();
    for (int nth = 1; nth <= 2; nth++) {
        int bytes = nth == 1 ? 8 : LONG;
        STEP("sending %d bytes", bytes);
        stand_in->failing_copy = rank == 0 ? nth : 0;
        int code = doomed_send(data, bytes);
        if (rank == 0) blames_the_driver(code);
        STEP("receiving %d bytes", bytes);
        stand_in->failing_copy = rank == 1 ? nth : 0;
        if (rank == 0) MPI_Send(host, bytes, MPI_BYTE, 1, 0, WORLD);
        else blames_the_driver(MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        short_and_long(IN_POOL, ON_DEVICE);
    }
    release(IN_POOL, data), free(host);
}

/* Nobody may take what the failed copy has left for a result. The later calls run in shared memory. */
static void failing_collective(void) {
    void *data = allocate(ON_DEVICE, KIB);
    struct stand_in *stand_in = driver_symbol("stand_in");
    return_errors();
    for (int call = 0; call < 12; call++) {
        STEP("call %d", call);
        stand_in->failing_copy = rank == 0;
        int code = MPI_Allreduce(MPI_IN_PLACE, data, 8, MPI_INT, MPI_SUM, WORLD);
        if (rank == 0) blames_the_driver(code);
        else says(code, MPI_ERR_OTHER, "has failed on rank");
    }
    release(ON_DEVICE, data);
}

/* The failure belongs to the request that it has hit, though another call makes the copy. */
static void failing_request(void) {
    void *data = allocate(IN_POOL, MIB), *host = calloc(MIB, 1);
    struct stand_in *stand_in = driver_symbol("stand_in");
    MPI_Request request;
    return_errors();
    for (int bytes = 8; bytes <= MIB; bytes *= MIB / 8) {
        if (rank == 1) MPI_Irecv(data, bytes, MPI_BYTE, 0, 1, WORLD, &request), stand_in->failing_copy = 1;
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Send(host, bytes, MPI_BYTE, 1, 1, WORLD), MPI_Send(host, 1, MPI_BYTE, 1, 2, WORLD);
        else CHECK(MPI_Recv(host, 1, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS || bytes == MIB);
        if (rank == 1) blames_the_driver(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (bytes == MIB) break;
    }
    release(IN_POOL, data), free(host);
}

/* The origin hears of a failure at the target. */
static void failing_target(void) {
    void *data = allocate(IN_POOL, MIB), *host = calloc(MIB, 1);
    struct stand_in *stand_in = driver_symbol("stand_in");
    return_errors();
    for (int way = 0; way < 4; way++) {
        int bytes = way / 2 ? MIB : 100;
        MPI_Win win;
        STEP("way %d", way);
        MPI_Win_create(data, MIB, 1, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        stand_in->failing_copy = rank == 1;
        pass_on(host, (char *)host + 1, 1);
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
            if (way % 2) MPI_Put(host, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
            else MPI_Get(host, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
            CHECK(MPI_Win_unlock(1, win) != MPI_SUCCESS);
        }
        /* The target reports its failure in one of these. */
        pass_on(host, (char *)host + 1, 1), pass_on(host, (char *)host + 1, 1);
        CHECK(MPI_Win_free(&win) == MPI_SUCCESS);
    }
    release(IN_POOL, data), free(host);
}

static void failing_checkpoint(void) {
    struct stand_in *stand_in = driver_symbol("stand_in");
    int flag;
    return_errors();
    MPIX_Checkpoint_open("saved", &flag);
    MPIX_Checkpoint_register("data", allocate(ON_DEVICE, KIB), KIB);
    stand_in->failing_copy = 1;
    CHECK(MPIX_Checkpoint_save(&flag) == MPI_SUCCESS && !flag);
    CHECK(MPIX_Checkpoint_save(&flag) == MPI_SUCCESS && flag);
}
