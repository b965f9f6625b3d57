/* What the tests of MPI-IO share. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

#define NAME "data"
#define NEW_FILE (MPI_MODE_CREATE | MPI_MODE_RDWR)
#define OK(call) CHECK((call) == MPI_SUCCESS)

/* CLIENT_CACHE in the environment is passed on as a hint. */
static inline MPI_File open_on(MPI_Comm comm, const char *name, int amode) {
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    if (getenv("CLIENT_CACHE")) MPI_Info_set(info, "client_cache", getenv("CLIENT_CACHE"));
    OK(MPI_File_open(comm, name, amode, info, &file));
    MPI_Info_free(&info);
    return file;
}

static inline MPI_File open_file(const char *name, int amode) {
    return open_on(WORLD, name, amode);
}

static inline void set_hint(MPI_File file, const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* It takes the filetype over. */
static inline void set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype, const char *datarep) {
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, disp, etype, filetype, datarep, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

static inline MPI_Datatype spaced(MPI_Datatype type, MPI_Aint extent) {
    MPI_Type_create_resized(type, 0, extent, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Deals the ints of the file out to the ranks in turn. */
static inline void interleave(MPI_File file) {
    set_view(file, rank * sizeof(int), MPI_INT, spaced(MPI_INT, size * sizeof(int)), "native");
}

static inline int count_of(MPI_Status status, MPI_Datatype type) {
    int count;
    MPI_Get_count(&status, type, &count);
    return count;
}

static inline MPI_Offset position_of(MPI_File file) {
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    return position;
}

static inline MPI_Offset size_of(MPI_File file) {
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

/* A count of the reads or writes of "self" or "thread-self". It is 0 if the kernel keeps none. */
static inline long io_count(const char *whose, const char *kind) {
    char path[64], text[512] = "";
    sprintf(path, "/proc/%s/io", whose);
    int fd = open(path, O_RDONLY);
    if (fd < 0) return 0;
    CHECK(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return atol(strstr(text, kind) + strlen(kind));
}

/* Reads the file without MPI, between barriers, and returns its length. */
static inline long contents(void *into, size_t room) {
    MPI_Barrier(WORLD);
    int fd = open(NAME, O_RDONLY);
    long len = read(fd, into, room);
    close(fd);
    MPI_Barrier(WORLD);
    return len;
}
