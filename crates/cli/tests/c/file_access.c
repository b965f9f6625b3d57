/* Reading and writing at the edges: far offsets, overlaps, many calls at once, threads and atomic mode. */
#include <pthread.h>

#include "file_check.h"

#define TEMPORARY (NEW_FILE | MPI_MODE_DELETE_ON_CLOSE)

static void few_calls(void) {
    enum { COUNT = 300000 };
    static int ints[2 * COUNT];
    MPI_File file = open_file(NAME, TEMPORARY);
    MPI_Datatype every_other = spaced(MPI_INT, 8);
    long before = io_count("self", "syscr:") + io_count("self", "syscw:");
    for (int i = 0; i < 2 * COUNT; i++) ints[i] = i;
    OK(MPI_File_write_at(file, rank * 4 * COUNT, ints, COUNT, every_other, MPI_STATUS_IGNORE));
    interleave(file);
    OK(MPI_File_write_all(file, ints, COUNT, every_other, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, ints + COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < 2 * COUNT; i++) CHECK(ints[i] == i % COUNT * 2);
    CHECK(io_count("self", "syscr:") + io_count("self", "syscw:") - before < 200);
    OK(MPI_File_close(&file));
}

/* Rounds that went through the holes would not end in time. */
static void sparse(void) {
    int ints[4] = {rank, rank + 1, rank + 2, rank + 3}, found[5] = {0};
    MPI_Offset far = 1LL << 38, disp;
    MPI_Status status;
    MPI_File file = open_file(NAME, TEMPORARY);
    set_view(file, rank * 4, MPI_INT, spaced(MPI_INT, far), "native");
    set_hint(file, "cb_buffer_size", "1024");
    OK(MPI_File_write_all(file, ints, 4, MPI_INT, &status));
    OK(MPI_File_read_at_all(file, 0, found, 5, MPI_INT, &status));
    CHECK(count_of(status, MPI_INT) == 4 && !memcmp(ints, found, sizeof ints));
    OK(MPI_File_get_byte_offset(file, 3, &disp));
    CHECK(disp == 3 * far + rank * 4 && size_of(file) == 3 * far + size * 4);
    REFUSED(MPI_ERR_ARG, MPI_File_write_at(file, far, ints, 1, MPI_INT, &status));
    OK(MPI_File_close(&file));
}

static void overlapping_reads(void) {
    char found[12] = "";
    MPI_Status status;
    MPI_Datatype type;
    MPI_File file = open_file(NAME, NEW_FILE);
    OK(MPI_File_write_at_all(file, 0, "abcdef", 6, MPI_CHAR, &status));
    OK(MPI_File_close(&file));
    file = open_file(NAME, MPI_MODE_RDONLY);
    MPI_Type_indexed(2, (int[]){3, 2}, (int[]){0, 2}, MPI_CHAR, &type);
    set_view(file, 0, MPI_CHAR, type, "native");
    OK(MPI_File_read_all(file, found, 11, MPI_CHAR, &status));
    CHECK(count_of(status, MPI_CHAR) == 7 && !strcmp(found, "abccdef"));

    memset(found, 0, sizeof found);
    set_view(file, 1, MPI_CHAR, spaced(MPI_CHAR, 2), "native");
    OK(MPI_File_read_all(file, found, 11, MPI_CHAR, &status));
    CHECK(count_of(status, MPI_CHAR) == 3 && !strcmp(found, "bdf"));
    OK(MPI_File_close(&file));
}

static void many_outstanding(void) {
    enum { CALLS = 10, COUNT = 5000 };
    static int ints[CALLS][COUNT], found[CALLS][COUNT];
    MPI_Request requests[CALLS];
    MPI_File file = open_file(NAME, TEMPORARY);
    interleave(file);
    set_hint(file, "cb_buffer_size", "8192");
    for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < COUNT; i++) ints[call][i] = (call * COUNT + i) * size + rank;
        OK(MPI_File_iwrite_all(file, ints[call], COUNT, MPI_INT, &requests[call]));
    }
    CHECK(position_of(file) == CALLS * COUNT);
    for (int call = 0; call < CALLS; call++) OK(MPI_Wait(&requests[(call + rank) % CALLS], MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_read(file, found, CALLS * COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < CALLS * COUNT; i++) CHECK(found[i / COUNT][i % COUNT] == i);
    OK(MPI_File_close(&file));
}

enum { THREADS = 3, RECORDS = 50 };
static MPI_File common;

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)(rank * THREADS + i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *append_records(void *number) {
    for (int i = 0; i < RECORDS; i++) {
        int record = (long)number * RECORDS + i;
        OK(MPI_File_write_shared(common, &record, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    return NULL;
}

static void racing_for_the_shared_pointer(void) {
    int total = size * THREADS * RECORDS, records[total + 1], seen[total];
    common = open_file(NAME, TEMPORARY);
    in_threads(append_records);
    CHECK(contents(records, sizeof records) == total * 4);
    memset(seen, 0, sizeof seen);
    for (int i = 0; i < total; i++) CHECK(records[i] < total && !seen[records[i]]++);
    OK(MPI_File_close(&common));
}

static void *overwrite_and_read(void *number) {
    int ints[200];
    for (int round = 0; round < RECORDS; round++) {
        for (int i = 0; i < 200; i++) ints[i] = (long)number * RECORDS + round;
        OK(MPI_File_write_at(common, 0, ints, 200, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(common, 0, ints, 200, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < 200; i++) CHECK(ints[i] == ints[0]);
    }
    return NULL;
}

static void atomic(void) {
    int flag;
    common = open_file(NAME, TEMPORARY);
    set_view(common, 0, MPI_INT, spaced(MPI_INT, 8), "native");
    OK(MPI_File_set_atomicity(common, 1));
    OK(MPI_File_get_atomicity(common, &flag));
    CHECK(flag);
    in_threads(overwrite_and_read);
    OK(MPI_File_close(&common));
}

MAIN(MPI_THREAD_MULTIPLE, CASE(few_calls), CASE(sparse), CASE(overlapping_reads), CASE(many_outstanding),
     CASE(racing_for_the_shared_pointer), CASE(atomic))
