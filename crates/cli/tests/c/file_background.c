/* Nonblocking independent calls, and the thread that does them. */
#include <glob.h>
#include <pthread.h>
#include <signal.h>

#include "file_check.h"

enum { COUNT = 1 << 18, BYTES = 4 * COUNT };
static int ints[COUNT], found[COUNT];

/* Counts the library's threads for files, and checks that they take no signals. */
static int workers(void) {
    int count = 0;
    glob_t tasks;
    CHECK(glob("/proc/self/task/*/status", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char text[4096] = "";
        int fd = open(tasks.gl_pathv[i], O_RDONLY);
        if (fd >= 0 && read(fd, text, sizeof text - 1) > 0 && strstr(text, "rankwire-files")) {
            CHECK(strtoull(strstr(text, "SigBlk:") + 7, NULL, 16) >> (SIGINT - 1) & 1);
            count++;
        }
        close(fd);
    }
    globfree(&tasks);
    return count;
}

static MPI_File open_own(void) {
    char name[32];
    sprintf(name, NAME "%d", rank);
    for (int i = 0; i < COUNT; i++) ints[i] = rank + i;
    return open_on(MPI_COMM_SELF, name, NEW_FILE);
}

static void overlap(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_File file = open_own();
    OK(MPI_File_iwrite_at(file, 0, ints, 100, MPI_INT, requests));
    OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
    CHECK(workers() == 0);

    long ours = io_count("thread-self", "wchar:"), all = io_count("self", "wchar:");
    for (int i = 0; i < 2; i++) OK(MPI_File_iwrite(file, ints, COUNT, MPI_INT, &requests[i]));
    CHECK(position_of(file) == 2 * BYTES);
    /* It gets done with no call of MPI, and not by this thread. */
    while (all && io_count("self", "wchar:") - all < 2 * BYTES) usleep(1000);
    OK(MPI_Waitall(2, requests, statuses));
    CHECK(io_count("thread-self", "wchar:") - ours < BYTES && workers() == 1);
    CHECK(count_of(statuses[1], MPI_INT) == COUNT);

    /* A read that meets the end takes the pointer back. */
    OK(MPI_File_seek(file, BYTES + 40, MPI_SEEK_SET));
    OK(MPI_File_iread(file, found, COUNT, MPI_INT, requests));
    CHECK(position_of(file) == 2 * BYTES);
    OK(MPI_Wait(requests, statuses));
    CHECK(count_of(statuses[0], MPI_INT) == COUNT - 10 && !memcmp(found, ints + 10, BYTES - 40));
    /* It does not undo a seek to where it would have ended. */
    OK(MPI_File_seek(file, BYTES + 40, MPI_SEEK_SET));
    OK(MPI_File_iread_all(file, found, COUNT, MPI_INT, requests));
    OK(MPI_File_seek(file, 2 * BYTES + 40, MPI_SEEK_SET));
    OK(MPI_Wait(requests, statuses));
    CHECK(position_of(file) == 2 * BYTES + 40);
    OK(MPI_File_seek(file, 2 * BYTES, MPI_SEEK_SET));

    OK(MPI_File_iwrite(file, ints, COUNT, MPI_INT, requests));
    OK(MPI_Request_free(requests));
    OK(MPI_File_sync(file));
    CHECK(size_of(file) == 3 * BYTES);
    OK(MPI_File_close(&file));
    /* A thread that has been joined stays listed for a moment. */
    while (workers() > 0) usleep(1000);
}

static void writes_in_the_call(MPI_File file) {
    MPI_Request request;
    OK(MPI_File_iwrite(file, ints, COUNT, MPI_INT, &request));
    CHECK(size_of(file) == BYTES);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(workers() == 0);
    OK(MPI_File_close(&file));
}

static void polling(void) {
    writes_in_the_call(open_own());
}

static pthread_t main_thread;

static int encode(void *items, MPI_Datatype type, int count, void *out, MPI_Offset first, void *state) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    memcpy(out, (int *)items + first, 4 * count);
    return MPI_SUCCESS;
}

static int extent(MPI_Datatype type, MPI_Aint *bytes, void *state) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    *bytes = 4;
    return MPI_SUCCESS;
}

static void callbacks(void) {
    MPI_File file = open_own();
    main_thread = pthread_self();
    OK(MPI_Register_datarep("copy", MPI_CONVERSION_FN_NULL, encode, extent, NULL));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "copy", MPI_INFO_NULL));
    writes_in_the_call(file);
}

/* The only rank sleeps for three seconds, which is longer than it takes to find a deadlock. */
static void slow_device(void) {
    enum { MOST = 20000 };
    static MPI_Request requests[MOST];
    MPI_File file = open_file("/dev/urandom", MPI_MODE_RDONLY);
    double least = 1;
    for (int i = 0; i < 10; i++) {
        double start = MPI_Wtime();
        OK(MPI_File_read_at(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        if (MPI_Wtime() - start < least) least = MPI_Wtime() - start;
    }
    int count = 3 / least < MOST ? 3 / least : MOST;
    for (int i = 0; i < count; i++) OK(MPI_File_iread_at(file, 0, found, COUNT, MPI_INT, &requests[i]));
    OK(MPI_Wait(&requests[count - 1], MPI_STATUS_IGNORE));
    OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    OK(MPI_File_close(&file));
}

/* The worker is idle, and must not hide this. */
static void deadlock(void) {
    MPI_Request request;
    MPI_File file = open_own();
    OK(MPI_File_iwrite(file, ints, COUNT, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The detector trusts a program that promises a single thread, and looks at the threads of any other. */
MAIN((getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE), CASE(overlap), CASE(polling), CASE(callbacks),
     CASE(slow_device), CASE(deadlock))
