/* Opening, modes, hints, and what goes wrong. */
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "file_check.h"

static int try_open(const char *name, int amode) {
    MPI_File file;
    int code = MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(code != MPI_SUCCESS && file == MPI_FILE_NULL);
    return code;
}

static int entries_in(const char *path) {
    int count = -2;
    MPI_Barrier(WORLD);
    DIR *directory = opendir(path);
    while (readdir(directory)) count++;
    closedir(directory);
    MPI_Barrier(WORLD);
    return count;
}

static void opening(void) {
    REFUSED(MPI_ERR_NO_SUCH_FILE, try_open(NAME, MPI_MODE_RDWR));
    REFUSED(MPI_ERR_NO_SUCH_FILE, MPI_File_delete(NAME, MPI_INFO_NULL));
    REFUSED(MPI_ERR_BAD_FILE, try_open(".", MPI_MODE_RDONLY));
    REFUSED(MPI_ERR_BAD_FILE, try_open("", NEW_FILE));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, MPI_MODE_CREATE));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, NEW_FILE | MPI_MODE_WRONLY));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, NEW_FILE | MPI_MODE_SEQUENTIAL));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, MPI_MODE_RDONLY | MPI_MODE_CREATE));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, MPI_MODE_RDONLY | MPI_MODE_EXCL));
    REFUSED(MPI_ERR_AMODE, try_open(NAME, NEW_FILE | (rank == 1) << 20));
    REFUSED(MPI_ERR_NOT_SAME, try_open(NAME, rank == 1 ? MPI_MODE_RDONLY : NEW_FILE));
    CHECK(entries_in(".") == 0);

    int amode;
    MPI_File file = open_file("ufs:" NAME, NEW_FILE | MPI_MODE_EXCL);
    OK(MPI_File_get_amode(file, &amode));
    CHECK(amode == (NEW_FILE | MPI_MODE_EXCL));
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    REFUSED(MPI_ERR_FILE_EXISTS, try_open(NAME, NEW_FILE | MPI_MODE_EXCL));
    REFUSED(MPI_ERR_NO_SUCH_FILE, try_open(rank == 1 ? "other" : NAME, MPI_MODE_RDONLY));
    if (rank == 0) OK(MPI_File_delete("nfs:" NAME, MPI_INFO_NULL));
    CHECK(entries_in(".") == 0);
}

static void nothing_left_behind(void) {
    int descriptors = 0;
    for (int round = 0; round < 30; round++) {
        MPI_File file = open_file(NAME, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
        OK(MPI_File_set_atomicity(file, 1));
        OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(entries_in(".") == 1 && size_of(file) == 8 * size);
        char directory[4096];
        CHECK(getcwd(directory, sizeof directory) && chdir("/") == 0);
        OK(MPI_File_close(&file));
        CHECK(chdir(directory) == 0 && entries_in(".") == 0);
        if (round == 0) descriptors = entries_in("/proc/self/fd");
    }
    CHECK(entries_in("/proc/self/fd") == descriptors);
}

/* They are more than the clique's memory has shared pointers for, and each round reuses those of the last. */
static void many_at_once(void) {
    enum { FILES = 40 };
    MPI_File files[FILES];
    MPI_Offset position;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < FILES; i++) files[i] = open_file(NAME, NEW_FILE);
        for (int i = 0; i < FILES; i++) OK(MPI_File_read_shared(files[i], (char[FILES]){0}, i, MPI_CHAR, MPI_STATUS_IGNORE));
        MPI_Barrier(WORLD);
        for (int i = 0; i < FILES; i++) {
            OK(MPI_File_get_position_shared(files[i], &position));
            CHECK(position == i * size);
            OK(MPI_File_close(&files[i]));
        }
    }
}

static void modes(void) {
    char text[16] = "";
    MPI_Offset position;
    MPI_Status status;
    MPI_File file = open_file(NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    REFUSED(MPI_ERR_ACCESS, MPI_File_read_all(file, text, 1, MPI_CHAR, &status));
    OK(MPI_File_write_at_all(file, 0, "head", 4, MPI_CHAR, &status));
    OK(MPI_File_preallocate(file, 2));
    CHECK(size_of(file) == 4);
    OK(MPI_File_preallocate(file, 6));
    OK(MPI_File_close(&file));

    file = open_file(NAME, MPI_MODE_WRONLY | MPI_MODE_APPEND);
    OK(MPI_File_get_position_shared(file, &position));
    CHECK(position == 6 && position_of(file) == 6);
    OK(MPI_File_write_at_all(file, 4, "ab", 2, MPI_CHAR, &status));
    OK(MPI_File_close(&file));

    file = open_file(NAME, MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL);
    REFUSED(MPI_ERR_READ_ONLY, MPI_File_write_shared(file, text, 1, MPI_CHAR, &status));
    REFUSED(MPI_ERR_READ_ONLY, MPI_File_set_size(file, 0));
    REFUSED(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_read(file, text, 1, MPI_CHAR, &status));
    REFUSED(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    if (rank == size - 1) OK(MPI_File_read_shared(file, text, 4, MPI_CHAR, &status));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL));
    OK(MPI_File_read_ordered(file, text, 1, MPI_CHAR, &status));
    CHECK(rank < 2 ? text[0] == "ab"[rank] : count_of(status, MPI_CHAR) == 0);
    OK(MPI_File_close(&file));
}

static int has_hint(MPI_File file, const char *key, const char *expected) {
    char value[64];
    int room = sizeof value, is_set;
    MPI_Info info;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &room, value, &is_set);
    MPI_Info_free(&info);
    return is_set && !strcmp(value, expected);
}

static void hints(void) {
    struct stat found;
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "12345");
    MPI_Info_set(info, "cb_nodes", "1000");
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "unknown", "1");
    OK(MPI_File_open(MPI_COMM_SELF, NAME, NEW_FILE, info, &file));
    CHECK(stat(NAME, &found) == 0 && (found.st_mode & 0777) == 0600);
    set_hint(file, "cb_buffer_size", "-1");
    set_hint(file, "collective_buffering", "false");
    CHECK(has_hint(file, "cb_buffer_size", "12345") && has_hint(file, "cb_nodes", "1"));
    CHECK(has_hint(file, "collective_buffering", "false") && has_hint(file, "filename", NAME));
    CHECK(!has_hint(file, "unknown", "1"));
    OK(MPI_File_close(&file));
}

static void misuse(void) {
    int ints[4] = {0};
    MPI_Datatype backwards;
    MPI_Status status;
    MPI_File file = open_file(NAME, NEW_FILE), stale = file;
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    interleave(file);
    REFUSED(MPI_ERR_IO, MPI_File_set_view(file, 0, MPI_INT, rank == 1 ? backwards : MPI_INT, "native", MPI_INFO_NULL));
    REFUSED(MPI_ERR_TYPE, MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL));
    REFUSED(MPI_ERR_ARG, MPI_File_set_view(file, -1, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    REFUSED(MPI_ERR_UNSUPPORTED_DATAREP, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "other", MPI_INFO_NULL));
    REFUSED(MPI_ERR_TYPE, MPI_File_write(file, ints, 3, MPI_BYTE, &status));
    REFUSED(MPI_ERR_COUNT, MPI_File_write(file, ints, -1, MPI_INT, &status));
    REFUSED(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_CUR));
    REFUSED(MPI_ERR_ARG, MPI_File_seek(file, 0, -99));
    REFUSED(MPI_ERR_ARG, MPI_File_set_size(file, -1));
    REFUSED(MPI_ERR_NOT_SAME, MPI_File_set_size(file, rank));
    REFUSED(MPI_ERR_NOT_SAME, MPI_File_set_atomicity(file, rank));
    REFUSED(MPI_ERR_NOT_SAME, rank ? MPI_File_read_all(file, ints, 4, MPI_INT, &status)
                                   : MPI_File_write_all(file, ints, 4, MPI_INT, &status));
    REFUSED(rank ? MPI_SUCCESS : MPI_ERR_ARG, MPI_File_write_at_all(file, rank - 1, ints, 4, MPI_INT, &status));

    REFUSED(MPI_ERR_IO, MPI_File_write_all_end(file, ints, &status));
    OK(MPI_File_write_all_begin(file, ints, 4, MPI_INT));
    REFUSED(MPI_ERR_IO, MPI_File_write_all_begin(file, ints, 4, MPI_INT));
    REFUSED(MPI_ERR_IO, MPI_File_read_all_end(file, ints, &status));
    REFUSED(MPI_ERR_IO, MPI_File_close(&file));
    OK(MPI_File_write_all_end(file, ints, &status));
    CHECK(position_of(file) == 4);
    OK(MPI_File_close(&file));
    REFUSED(MPI_ERR_FILE, MPI_File_close(&file));
    REFUSED(MPI_ERR_FILE, MPI_File_sync(stale));
}

static int calls;
static MPI_File culprit;

static void count_call(MPI_File *file, int *code, ...) {
    calls++, culprit = *file;
}

static void handlers(void) {
    MPI_Errhandler handler;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &handler));
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_File before = open_file(NAME, NEW_FILE);
    OK(MPI_File_create_errhandler(count_call, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    MPI_File after = open_file(NAME, NEW_FILE);
    REFUSED(MPI_ERR_ARG, MPI_File_seek(before, -1, MPI_SEEK_SET));
    REFUSED(MPI_ERR_ARG, MPI_File_seek(after, -1, MPI_SEEK_SET));
    OK(MPI_File_call_errhandler(after, MPI_ERR_IO));
    CHECK(calls == 2 && culprit == after);
    REFUSED(MPI_ERR_NO_SUCH_FILE, try_open("other", MPI_MODE_RDONLY));
    CHECK(calls == 3 && culprit == MPI_FILE_NULL);
    OK(MPI_File_close(&before));
    OK(MPI_File_close(&after));
}

static void check_failure(int class, const char *name, int code) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    CHECK(class_of(code) == class && strstr(text, name));
}

static void full_disk(void) {
    int ints[100] = {0};
    MPI_Request request;
    MPI_Status status;
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    check_failure(MPI_ERR_NO_SPACE, "/dev/full", MPI_File_write(file, ints, 100, MPI_INT, &status));
    CHECK(count_of(status, MPI_INT) == 0 && position_of(file) == 0);
    check_failure(MPI_ERR_NO_SPACE, "/dev/full", MPI_File_write_ordered(file, ints, 100, MPI_INT, &status));
    OK(MPI_File_iwrite(file, ints, 100, MPI_INT, &request));
    check_failure(MPI_ERR_NO_SPACE, "/dev/full", MPI_Wait(&request, &status));
    interleave(file);
    set_hint(file, "cb_nodes", "1");
    check_failure(MPI_ERR_NO_SPACE, "/dev/full", MPI_File_write_all(file, ints, 100, MPI_INT, &status));
    OK(MPI_File_iwrite_all(file, ints, 100, MPI_INT, &request));
    check_failure(MPI_ERR_NO_SPACE, "/dev/full", MPI_Wait(&request, &status));
    OK(MPI_File_close(&file));
}

/* The system writes up to the limit, and then refuses. Only the last aggregator's domain is beyond it. */
static void size_limit(void) {
    enum { LIMIT = 1 << 30 };
    int ints[100] = {0};
    MPI_Status status;
    MPI_File file = open_file(NAME, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    check_failure(MPI_ERR_QUOTA, NAME, MPI_File_write_at(file, LIMIT - 10, ints, 100, MPI_INT, &status));
    check_failure(MPI_ERR_QUOTA, NAME, MPI_File_set_size(file, LIMIT + 1));
    set_view(file, LIMIT - 390 * size + 4 * rank, MPI_INT, spaced(MPI_INT, 4 * size), "native");
    set_hint(file, "cb_buffer_size", "16");
    check_failure(MPI_ERR_QUOTA, NAME, MPI_File_write_all(file, ints, 100, MPI_INT, &status));
    OK(MPI_File_write_at_all(file, 0, ints, 90, MPI_INT, &status));
    OK(MPI_File_close(&file));
}

MAIN(MPI_THREAD_SINGLE, CASE(opening), CASE(nothing_left_behind), CASE(many_at_once), CASE(modes), CASE(hints),
     CASE(misuse), CASE(handlers), CASE(full_disk), CASE(size_limit))
