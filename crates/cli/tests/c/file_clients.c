/* What goes wrong where each host has its own cache of a file. scripts/test-nfs starts each rank in the same
   directory as its client shows it, and sets SERVER to the server's own. Elsewhere all these are one. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "file_check.h"

#define IGNORE MPI_STATUS_IGNORE

/* Records end within pages, so that neighbours share them. */
enum { RECORD = 700, ROUNDS = 12, MOST_RANKS = 4 };

static char record[RECORD], whole[MOST_RANKS * ROUNDS * RECORD + 1];

static char letter(int number) { return 'a' + number % 26; }

static char *record_of(int number) { return memset(record, letter(number), RECORD); }

static const char *on_server(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("SERVER") ? getenv("SERVER") : ".", name);
    return path;
}

static void check_records(long len, int records) {
    CHECK(size <= MOST_RANKS && len == records * RECORD);
    for (long i = 0; i < len; i++) CHECK(whole[i] == letter(i / RECORD));
}

/* The server's copy must be that many records in their order. */
static void check_stored(const char *name, int records) {
    MPI_Barrier(WORLD);
    int fd = open(on_server(name), O_RDONLY);
    check_records(read(fd, whole, sizeof whole), records);
    close(fd);
    MPI_Barrier(WORLD);
}

static void check_seen(MPI_File file, int records) {
    MPI_Status status;
    OK(MPI_File_read_at(file, 0, whole, sizeof whole, MPI_CHAR, &status));
    check_records(count_of(status, MPI_CHAR), records);
    CHECK(size_of(file) == records * RECORD);
}

static void synchronise(MPI_File file) {
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(file));
}

static void start_afresh(void) {
    if (rank == 0) MPI_File_delete(NAME, MPI_INFO_NULL);
    MPI_Barrier(WORLD);
}

enum form { AT, AT_ALL, NONBLOCKING, ORDERED, SHARED, FORMS };

static void write_round(MPI_File file, enum form form, int round) {
    int number = round * size + rank;
    MPI_Request request;
    record_of(number);
    if (form == AT) OK(MPI_File_write_at(file, number * RECORD, record, RECORD, MPI_CHAR, IGNORE));
    if (form == AT_ALL) OK(MPI_File_write_at_all(file, number * RECORD, record, RECORD, MPI_CHAR, IGNORE));
    if (form == NONBLOCKING) OK(MPI_File_iwrite_at_all(file, number * RECORD, record, RECORD, MPI_CHAR, &request));
    if (form == NONBLOCKING) OK(MPI_Wait(&request, IGNORE));
    if (form == ORDERED) OK(MPI_File_write_ordered(file, record, RECORD, MPI_CHAR, IGNORE));
    for (int turn = 0; form == SHARED && turn < size; turn++, MPI_Barrier(WORLD))
        if (turn == rank) OK(MPI_File_write_shared(file, record, RECORD, MPI_CHAR, IGNORE));
}

static void neighbours(void) {
    for (enum form form = 0; form < FORMS; form++) {
        start_afresh();
        MPI_File file = open_file(NAME, form % 2 ? NEW_FILE : MPI_MODE_CREATE | MPI_MODE_WRONLY);
        for (int round = 0; round < ROUNDS; round++) write_round(file, form, round);
        OK(MPI_File_close(&file));
        check_stored(NAME, ROUNDS * size);
    }
}

/* The odd ranks' kernel refuses O_DIRECT, as some FUSE and 9P clients do. */
static void neighbours_without_direct(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_SETFL, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_DIRECT, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (rank % 2) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    neighbours();
}

/* The ranks overwrite pages that all have just read. */
static void aggregated(void) {
    MPI_Datatype one;
    start_afresh();
    MPI_File file = open_file(NAME, NEW_FILE);
    set_hint(file, "cb_buffer_size", "1000");
    OK(MPI_File_set_size(file, ROUNDS * size * RECORD));
    OK(MPI_File_read_at(file, 0, whole, sizeof whole, MPI_CHAR, IGNORE));
    MPI_Type_contiguous(RECORD, MPI_CHAR, &one);
    set_view(file, rank * RECORD, MPI_CHAR, spaced(one, size * RECORD), "native");
    for (int round = 0; round < ROUNDS; round++) memcpy(whole + round * RECORD, record_of(round * size + rank), RECORD);
    OK(MPI_File_write_all(file, whole, ROUNDS * RECORD, MPI_CHAR, IGNORE));
    /* A rank needs no sync to see what it has written, though an aggregator did it. */
    memset(whole, 0, sizeof whole);
    OK(MPI_File_read_at(file, 0, whole, ROUNDS * RECORD, MPI_CHAR, IGNORE));
    for (int i = 0; i < ROUNDS * RECORD; i++) CHECK(whole[i] == letter(i / RECORD * size + rank));
    OK(MPI_File_close(&file));
    check_stored(NAME, ROUNDS * size);
}

/* Each rank in turn changes a byte and adds a record, and all must then see both. */
static void take_turns(MPI_File file, int is_atomic) {
    char mark;
    OK(MPI_File_set_atomicity(file, is_atomic));
    for (int turn = 0; turn < ROUNDS; turn++) {
        for (int is_right = 0; is_right < 2; is_right++) {
            char wanted = is_right ? letter(0) : turn;
            if (turn % size == rank && !is_right)
                OK(MPI_File_write_at(file, turn * RECORD, record_of(turn), RECORD, MPI_CHAR, IGNORE));
            if (turn % size == rank) OK(MPI_File_write_at(file, 1, &wanted, 1, MPI_CHAR, IGNORE));
            is_atomic ? (void)MPI_Barrier(WORLD) : synchronise(file);
            OK(MPI_File_read_at(file, 1, &mark, 1, MPI_CHAR, IGNORE));
            CHECK(mark == wanted);
            if (is_right) check_seen(file, turn + 1);
            is_atomic ? (void)MPI_Barrier(WORLD) : synchronise(file);
        }
    }
    OK(MPI_File_close(&file));
    check_stored(NAME, ROUNDS);
}

static void visibility(void) {
    for (int is_atomic = 0; is_atomic < 2; is_atomic++) {
        start_afresh();
        take_turns(open_file(NAME, NEW_FILE), is_atomic);
    }
}

/* All ranks overwrite the same few ints, each in a page of its own, and never see two writes mixed. */
static void atomic(void) {
    enum { INTS = 5 };
    start_afresh();
    MPI_File file = open_file(NAME, NEW_FILE);
    set_view(file, 0, MPI_INT, spaced(MPI_INT, 5000), "native");
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0, ints[INTS]; round < ROUNDS; round++) {
        for (int i = 0; i < INTS; i++) ints[i] = round * size + rank;
        OK(MPI_File_write_at(file, 0, ints, INTS, MPI_INT, IGNORE));
        OK(MPI_File_read_at(file, 0, ints, INTS, MPI_INT, IGNORE));
        for (int i = 0; i < INTS; i++) CHECK(ints[i] == ints[0]);
    }
    OK(MPI_File_close(&file));
}

/* No rank's handle knows of the others. */
static void separate_opens(void) {
    start_afresh();
    take_turns(open_on(MPI_COMM_SELF, NAME, NEW_FILE), 0);
}

static void separate_neighbours(void) {
    start_afresh();
    MPI_File file = open_on(MPI_COMM_SELF, NAME, NEW_FILE);
    for (int round = 0; round < ROUNDS; round++) write_round(file, AT, round);
    OK(MPI_File_close(&file));
    check_stored(NAME, ROUNDS * size);
}

static void sizes(void) {
    int last = size - 1;
    start_afresh();
    MPI_File file = open_file(NAME, NEW_FILE);
    /* Rank 0 resizes the file, and has never seen it other than empty. */
    if (rank == last) OK(MPI_File_write_at(file, 0, record_of(5), RECORD, MPI_CHAR, IGNORE));
    OK(MPI_File_set_size(file, 0));
    check_stored(NAME, 0);
    CHECK(size_of(file) == 0);
    MPI_Barrier(WORLD);
    for (int number = 0; rank == last && number < ROUNDS; number++)
        OK(MPI_File_write_at(file, number * RECORD, record_of(number), RECORD, MPI_CHAR, IGNORE));
    OK(MPI_File_preallocate(file, 100000));
    CHECK(size_of(file) == 100000);
    /* This leaves a hole for preallocation to fill. */
    OK(MPI_File_set_size(file, 300000));
    OK(MPI_File_preallocate(file, 200000));
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    CHECK(position_of(file) == 300000);
    struct stat found;
    CHECK(stat(on_server(NAME), &found) == 0 && found.st_blocks * 512 >= 200000);
    OK(MPI_File_set_size(file, ROUNDS * RECORD));
    check_seen(file, ROUNDS);
    OK(MPI_File_close(&file));
    file = open_file(NAME, MPI_MODE_WRONLY);
    OK(MPI_File_preallocate(file, 50000));
    CHECK(size_of(file) == 50000);
    OK(MPI_File_set_size(file, ROUNDS * RECORD));
    OK(MPI_File_close(&file));
    check_stored(NAME, ROUNDS);
}

static void appends(void) {
    start_afresh();
    for (int turn = 0; turn < ROUNDS; turn++) {
        MPI_File file = open_file(NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_APPEND);
        CHECK(position_of(file) == turn * RECORD);
        if (turn % size == rank)
            OK((turn % 3 ? MPI_File_write : MPI_File_write_shared)(file, record_of(turn), RECORD, MPI_CHAR, IGNORE));
        OK(MPI_File_close(&file));
    }
    check_stored(NAME, ROUNDS);
}

/* A directory's time is all that tells a client of a change, and the server's clock ticks coarsely. */
static void let_the_clock_tick(void) {
    MPI_Barrier(WORLD);
    usleep(20000);
}

/* Each client remembers what a name meant. */
static void names(void) {
    MPI_File file;
    for (int maker = 0; maker < size; maker++) {
        start_afresh();
        REFUSED(MPI_ERR_NO_SUCH_FILE, MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
        let_the_clock_tick();
        if (rank == maker) {
            file = open_on(MPI_COMM_SELF, NAME, NEW_FILE | MPI_MODE_EXCL);
            OK(MPI_File_write(file, record_of(0), RECORD, MPI_CHAR, IGNORE));
            OK(MPI_File_close(&file));
        }
        MPI_Barrier(WORLD);
        file = open_file(NAME, MPI_MODE_RDONLY);
        check_seen(file, 1);
        OK(MPI_File_close(&file));

        let_the_clock_tick();
        if (rank == maker) CHECK(rename(NAME, "old") == 0);
        MPI_Barrier(WORLD);
        file = open_file(NAME, NEW_FILE);
        write_round(file, AT, 0);
        OK(MPI_File_close(&file));
        check_stored(NAME, size);
        check_stored("old", 1);
        let_the_clock_tick();
    }
}

/* Ranks that share a cache must go on using it: a write that bypassed it would be at the server already. */
static void one_client(void) {
    struct stat found;
    start_afresh();
    MPI_File file = open_file(NAME, NEW_FILE);
    write_round(file, AT, 0);
    CHECK(stat(on_server(NAME), &found) == 0 && found.st_size == 0);
    MPI_Barrier(WORLD);
    OK(MPI_File_close(&file));
    check_stored(NAME, size);
}

static void all_with_one_handle(void) { neighbours(), aggregated(), visibility(), sizes(), appends(), names(); }

MAIN(MPI_THREAD_SINGLE, CASE(neighbours), CASE(aggregated), CASE(visibility), CASE(atomic),
     CASE(separate_opens), CASE(separate_neighbours), CASE(sizes), CASE(appends), CASE(names), CASE(one_client),
     CASE(all_with_one_handle), CASE(neighbours_without_direct))
