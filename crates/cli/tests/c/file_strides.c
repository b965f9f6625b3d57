/* Views with many short runs: through a mapping of the file, and through the relays of several cliques. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "file_check.h"

enum { COUNT = 60000, MOST_RANKS = 8 };
static int ints[COUNT], found[COUNT], whole[(MOST_RANKS + 1) * COUNT + 1];

/* Deals runs of that many ints out to so many owners in turn. Those beyond the ranks leave holes. */
static void deal(MPI_File file, int run, int owners) {
    MPI_Datatype type;
    MPI_Type_contiguous(run, MPI_INT, &type);
    set_view(file, 4L * run * rank, MPI_INT, spaced(type, 4L * run * owners), "native");
    MPI_Type_free(&type);
    for (int i = 0; i < COUNT; i++) ints[i] = (i / run * owners + rank) * run + i % run + 1;
}

static void check_contents(int run, int owners) {
    long len = contents(whole, sizeof whole) / 4;
    CHECK(len == (long)COUNT * owners - (owners - size) * run);
    for (long i = 0; i < len; i++) CHECK(whole[i] == (i / run % owners < size ? i + 1 : 0));
}

static void reads_back(MPI_File file, int count) {
    MPI_Status status;
    memset(found, 0, sizeof found);
    OK(MPI_File_read_at(file, 0, found, COUNT, MPI_INT, &status));
    CHECK(count_of(status, MPI_INT) == count && !memcmp(ints, found, 4 * count));
    for (int i = count; i < COUNT; i++) CHECK(found[i] == 0);
}

/* The ranks race each other to the end of the file, and share every page. */
static void growing(void) {
    static const int runs[] = {1, 3, 50, 200};
    MPI_File file = open_file(NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    for (int trial = 0; trial < 8; trial++) {
        int run = runs[trial % 4], owners = size + trial / 4;
        MPI_Offset longest = 0;
        OK(MPI_File_set_size(file, 0));
        deal(file, run, owners);
        for (int done = 0, step = run * (10 + rank); done < COUNT; done += step) {
            OK(MPI_File_write(file, ints + done, step < COUNT - done ? step : COUNT - done, MPI_INT, MPI_STATUS_IGNORE));
            CHECK(size_of(file) >= longest);
            longest = size_of(file);
        }
        check_contents(run, owners);
    }
    OK(MPI_File_close(&file));
}

static int mappings_of_file(void) {
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += !!strstr(line, "/" NAME "\n");
    fclose(maps);
    return count;
}

/* Each copy of the filetype has many runs, and lies beyond the mapping that the last has needed. */
static void one_mapping(void) {
    MPI_Datatype type;
    MPI_File file = open_file(NAME, NEW_FILE);
    MPI_Type_vector(COUNT / 4 / 30, 30, 200 * size, MPI_INT, &type);
    set_view(file, 120 * rank, MPI_INT, spaced(type, 1L << 30), "native");
    for (int i = 0; i < COUNT; i++) ints[i] = rank * COUNT + i;
    long before = io_count("self", "syscw:") + io_count("self", "syscr:");
    OK(MPI_File_write(file, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    reads_back(file, COUNT);
    CHECK(io_count("self", "syscw:") + io_count("self", "syscr:") - before < 20 && mappings_of_file() == 1);
    OK(MPI_File_close(&file));
    CHECK(mappings_of_file() == 0);
}

/* The library is not told of the cuts. They leave part of a mapped page, or none. */
static void cut_short(void) {
    enum { RUN = 8, OWNERS = 20 };
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, RUN, OWNERS);
    for (int runs = 0; runs < 9; runs += 4) {
        OK(MPI_File_write_at(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        reads_back(file, COUNT);
        CHECK(truncate(NAME, 4 * RUN * OWNERS * runs) == 0);
        reads_back(file, RUN * runs);
        OK(MPI_File_write_at(file, 0, ints, RUN * 10, MPI_INT, MPI_STATUS_IGNORE));
        reads_back(file, RUN * 10);
    }
    OK(MPI_File_close(&file));
}

/* What comes of it is undefined, but it is no signal. */
static void cut_meanwhile(void) {
    MPI_Request end;
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, 8, 20);
    for (int round = 0; rank > 0 && round < 10; round++) {
        OK(MPI_File_write_at(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    }
    MPI_Ibarrier(WORLD, &end);
    for (int is_over = 0; !is_over; MPI_Test(&end, &is_over, MPI_STATUS_IGNORE), usleep(100))
        if (rank == 0) CHECK(truncate(NAME, 0) == 0);
    OK(MPI_File_close(&file));
}

/* Only a repeated write passes the aggregators by. */
static void rewriting(void) {
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, 100, size);
    for (int round = 0; round < 3; round++) {
        long before = io_count("self", "wchar:");
        OK(MPI_File_write_at_all(file, 0, round < 2 ? found : ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(round == 0 || io_count("self", "wchar:") - before < 100);
    }
    check_contents(100, size);
    OK(MPI_File_close(&file));
}

/* The directory holds 256 KiB. The file's last page exists, so only the mapping meets the limit at first. */
static void no_room(void) {
    MPI_Request request;
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, 100, size);
    OK(MPI_File_write_at(file, COUNT - 1, ints, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    REFUSED(MPI_ERR_NO_SPACE, MPI_File_write_at(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    REFUSED(MPI_ERR_NO_SPACE, MPI_File_write_at_all(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_iwrite_at(file, 0, ints, COUNT, MPI_INT, &request));
    REFUSED(MPI_ERR_NO_SPACE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
}

/* A sandbox forbids the kernel's copy. */
static void copy_denied(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, 50, size);
    for (int round = 0; round < 2; round++) {
        OK(MPI_File_write_at_all(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        check_contents(50, size);
    }
    OK(MPI_File_close(&file));
}

/* The long messages that all ranks send over TCP in a collective write. */
static unsigned long long long_messages_in_write(MPI_File file) {
    int provided, index, count;
    unsigned long long sent;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_get_index("tcp_rendezvous_messages", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    OK(MPI_File_write_at_all(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_T_pvar_read(session, handle, &sent));
    OK(MPI_T_pvar_session_free(&session));
    OK(MPI_T_finalize());
    MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    return sent;
}

/* There are three cliques, and each share of a window is above the eager limit. */
static void relayed(void) {
    enum { AGGREGATORS = 2, OTHER_CLIQUES = 2 };
    MPI_File file = open_file(NAME, NEW_FILE);
    deal(file, 2, size);
    set_hint(file, "cb_nodes", "2");
    CHECK(long_messages_in_write(file) == AGGREGATORS * OTHER_CLIQUES);
    check_contents(2, size);

    /* All read the same bytes, so a relay passes on more than a window holds. */
    set_view(file, 0, MPI_INT, spaced(MPI_INT, 400), "native");
    set_hint(file, "cb_buffer_size", "4");
    OK(MPI_File_read_all(file, found, 50, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < 50; i++) CHECK(found[i] == 100 * i + 1);
    OK(MPI_File_close(&file));
}

MAIN(MPI_THREAD_SINGLE, CASE(growing), CASE(one_mapping), CASE(cut_short), CASE(cut_meanwhile), CASE(rewriting),
     CASE(no_room), CASE(copy_denied), CASE(relayed))
