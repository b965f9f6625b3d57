/* Windows as objects, and their errors. */
#include <stdint.h>
#include <sys/resource.h>
#include <unistd.h>

#include "window.h"

static void layout(void) {
    char *own, *part, *first;
    MPI_Aint bytes;
    MPI_Info info;
    int unit;
    MPI_Win_allocate_shared(3 * rank, rank + 1, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == 3 && unit == 2);
    for (int other = 1; other < size; first += bytes, other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &part);
        CHECK(part == first && bytes == 3 * other && unit == other + 1 && (other != rank || part == own));
    }
    MPI_Win_free(&win);

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "2097152");
    MPI_Win_allocate(5, 1, info, WORLD, &own, &win);
    CHECK((uintptr_t)own % 2097152 == 0);
    *own = rank;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, NEXT, &bytes, &unit, &part);
    CHECK(getenv("RANKWIRE_SHM_WINDOWS") ? bytes == 0 : bytes == 5 && *part == NEXT);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

/* The pages that are not touched take no memory. */
static void far_displacements(void) {
    MPI_Aint far = (MPI_Aint)1 << 29;
    long *own, value = 7;
    MPI_Win_allocate(rank ? 0 : (far + 1) * sizeof *own, sizeof *own, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(&value, 1, MPI_LONG, 0, far, 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(rank || own[far] == 7 * size);
    MPI_Win_free(&win);
}

static int deleted, handled;

static int note_deletion(MPI_Win owner, int key, void *value, void *state) {
    deleted += owner == win && value == &deleted;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *owner, int *code, ...) {
    handled += *owner == win && class_of(*code) == MPI_ERR_RMA_CONFLICT;
}

static void extras(void) {
    int key, found, len, *number, is_dynamic = flavor_is("dynamic");
    char name[MPI_MAX_OBJECT_NAME];
    void *base;
    MPI_Aint *bytes;
    MPI_Errhandler handler;
    open_window(24);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &found);
    CHECK(found && base == (is_dynamic ? MPI_BOTTOM : memory) && *bytes == (is_dynamic ? 0 : 24));
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &number, &found);
    CHECK(*number == MPI_WIN_UNIFIED);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &number, &found);
    CHECK((*number == MPI_WIN_FLAVOR_DYNAMIC) == is_dynamic);
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, name, &len);
    CHECK(!strcmp(name, "halo"));
    MPI_Win_get_name(MPI_WIN_NULL, name, &len);
    CHECK(!strcmp(name, "MPI_WIN_NULL"));
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_RMA_CONFLICT);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &deleted);
    MPI_Win_free_keyval(&key);
    close_window();
    CHECK(deleted == 1 && handled == 1);
}

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return strstr(text, words) != NULL;
}

static void wrong_epochs(void) {
    int value = 0;
    open_window(sizeof value);
    MPI_Group group = group_of(rank);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Put(&value, 1, MPI_INT, NEXT, starts[NEXT], 1, MPI_INT, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_flush(0, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_complete(win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    REFUSED(MPI_ERR_LOCKTYPE, MPI_Win_lock(-7, 0, 0, win));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_fence(-1, win));
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    CHECK(says(MPI_Get(&value, 1, MPI_INT, 1, starts[1], 1, MPI_INT, win), "target_rank is 1"));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    /* A word's first atomic operation takes another path than its later ones. */
    int old = -1;
    MPI_Fetch_and_op(&value, &old, MPI_INT, 0, starts[0], MPI_REPLACE, win);
    MPI_Win_unlock(0, win);
    old = -1;
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Fetch_and_op(&value, &old, MPI_INT, 0, starts[0], MPI_SUM, win));
    CHECK(old == -1);
    MPI_Win_post(group, 0, win);
    MPI_Win_start(group, 0, win);
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_post(group, 0, win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Get(&value, 1, MPI_INT, NEXT, starts[NEXT], 1, MPI_INT, win));
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&group);
    close_window();
}

/* A dynamic window reports a range error only when the operation completes. */
static int completed(int code) {
    return code == MPI_SUCCESS ? MPI_Win_flush(NEXT, win) : code;
}

static void wrong_accesses(void) {
    static int data[20000];
    int *own = open_window(4 * sizeof(int) + rank), to = NEXT;
    MPI_Aint start = starts[to];
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    memset(data, 1, sizeof data);
    REFUSED(MPI_ERR_RMA_RANGE, completed(MPI_Put(data, 2, MPI_INT, to, start + 12, 2, MPI_INT, win)));
    REFUSED(MPI_ERR_RMA_RANGE, completed(MPI_Put(data, 20000, MPI_INT, to, start, 20000, MPI_INT, win)));
    REFUSED(MPI_ERR_RMA_RANGE, completed(MPI_Get(data, 5, MPI_INT, to, start, 5, MPI_INT, win)));
    REFUSED(MPI_ERR_RMA_RANGE, completed(MPI_Get(data, 1, MPI_INT, to, INTPTR_MAX, 1, MPI_INT, win)));
    REFUSED(MPI_ERR_RMA_RANGE, completed(MPI_Accumulate(data, 5, MPI_INT, to, start, 5, MPI_INT, MPI_SUM, win)));
    int code = completed(MPI_Fetch_and_op(data, data + 1, MPI_INT, to, start + 16, MPI_SUM, win));
    CHECK(class_of(code) == MPI_ERR_RMA_RANGE && says(code, "target_disp"));
    REFUSED(MPI_ERR_RANK, MPI_Put(data, 1, MPI_INT, size, 0, 1, MPI_INT, win));
    REFUSED(MPI_ERR_TRUNCATE, MPI_Put(data, 2, MPI_INT, to, start, 1, MPI_INT, win));
    REFUSED(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_FLOAT, to, start, 1, MPI_FLOAT, MPI_BOR, win));
    REFUSED(MPI_ERR_TYPE, MPI_Compare_and_swap(data, data, data + 1, MPI_FLOAT, to, start, win));
    REFUSED(flavor_is("dynamic") ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, own + 1, 4));
    REFUSED(flavor_is("dynamic") ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR, MPI_Win_detach(win, own + 1));
    CHECK(completed(MPI_Put(data, 1, MPI_INT, to, start, 1, MPI_INT, win)) == MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(own[0] == data[0] && own[1] == 0 && own[3] == 0);
    close_window();
}

/* What one rank lacks is an error on all, and none of them hangs. */
static void shortages(void) {
    struct rlimit limit, none;
    void *own;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_SIZE, MPI_Win_allocate(-1, 1, MPI_INFO_NULL, WORLD, &own, &win));
    REFUSED(MPI_ERR_DISP, MPI_Win_allocate(1, 0, MPI_INFO_NULL, WORLD, &own, &win));
    MPI_Aint bytes = rank == 1 ? (MPI_Aint)1 << 60 : 8;
    REFUSED(MPI_ERR_NO_MEM, MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win));
    REFUSED(MPI_ERR_NO_MEM, MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win));
    getrlimit(RLIMIT_NOFILE, &limit);
    none = limit, none.rlim_cur = 0;
    if (rank == 1) setrlimit(RLIMIT_NOFILE, &none);
    REFUSED(MPI_ERR_RMA_SHARED, MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &own, &win));
    CHECK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &own, &win) == MPI_SUCCESS);
    MPI_Win_free(&win);
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* The ranks are in network namespaces of their own, and cannot pass each other new memory. */
static void sandboxed(void) {
    long *own, one = 1, old;
    MPI_File file;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_allocate(sizeof one, 1, MPI_INFO_NULL, WORLD, &own, &win) == MPI_SUCCESS);
    MPI_Win_fence(0, win);
    MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(*own == (rank == 0 ? size : 0));
    MPI_Win_free(&win);

    CHECK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    CHECK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Offset end;
    CHECK(MPI_File_get_position_shared(file, &end) == MPI_SUCCESS && end == size * (MPI_Offset)sizeof rank);
    MPI_File_close(&file);

    REFUSED(MPI_ERR_RMA_SHARED, MPI_Win_allocate_shared(sizeof one, 1, MPI_INFO_NULL, WORLD, &own, &win));
}

static void churn(void) {
    int lowest_free = dup(0);
    close(lowest_free);
    for (int round = 0; round < 200; round++) {
        open_window(64);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
        MPI_Win_unlock(NEXT, win);
        close_window();
    }
    CHECK(dup(0) == lowest_free);
}

/* The part starts and ends within pages, whose other bytes must stay as they are. Rank 1 has none. */
static void shared_heap(void) {
    /* A block below a page, which may have 64 KiB, is not shared. */
    enum { WORDS = 30000, LEAD = 700, PART = 1000 };
    for (int block = 0; block < 2; block++) {
        int *all, *theirs, unit;
        MPI_Aint bytes;
        MPI_Alloc_mem(WORDS * sizeof *all, MPI_INFO_NULL, &all);
        for (int i = 0; i < WORDS; i++) all[i] = rank + i;
        for (int turn = 0; turn < 2; turn++) {
            MPI_Win_create(all + LEAD, rank == 1 ? 0 : PART * sizeof *all, sizeof *all, MPI_INFO_NULL, WORLD, &win);
            MPI_Win_shared_query(win, 2, &bytes, &unit, &theirs);
            CHECK(bytes == (turn == 0 || rank == 2 ? PART * sizeof *all : 0));
            CHECK(!bytes || (theirs[1] == 2 + LEAD + 1 && (rank != 2 || theirs == all + LEAD)));
            MPI_Win_fence(0, win);
            if (rank == 1) MPI_Accumulate(&size, 1, MPI_INT, 2, PART - 1, 1, MPI_INT, MPI_SUM, win);
            MPI_Win_fence(0, win);
            MPI_Win_free(&win);
        }
        for (int i = 0; i < WORDS; i++) CHECK(all[i] == rank + i + (rank == 2 && i == LEAD + PART - 1 ? 2 * size : 0));
        MPI_Free_mem(all);
    }
}

MAIN(MPI_THREAD_SINGLE, CASE(shared_heap), CASE(layout), CASE(far_displacements), CASE(extras), CASE(wrong_epochs),
     CASE(wrong_accesses), CASE(shortages), CASE(sandboxed), CASE(churn))
