/* What the tests of windows share. FLAVOR in the environment chooses the kind of window. */
#include "check.h"

static MPI_Win win;
static void *memory;
/* What to add to a displacement at each rank. It is an address if the window is dynamic. */
static MPI_Aint *starts;

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

static inline int flavor_is(const char *name) {
    return !strcmp(getenv("FLAVOR"), name);
}

/* Opens `win` over that many bytes of zeroes, with displacements in bytes. */
static inline void *open_window(MPI_Aint bytes) {
    MPI_Aint start = 0;
    if (flavor_is("allocate")) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    } else if (flavor_is("shared")) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    } else if (flavor_is("create")) {
        MPI_Win_create(memory = malloc(bytes), bytes, 1, MPI_INFO_NULL, WORLD, &win);
    } else if (flavor_is("alloc_mem")) {
        MPI_Alloc_mem(bytes + 8192, MPI_INFO_NULL, &memory);
        MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, memory = malloc(bytes), bytes);
        MPI_Get_address(memory, &start);
    }
    memset(memory, 0, bytes);
    starts = malloc(size * sizeof *starts);
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
    return memory;
}

static inline void close_window(void) {
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS && win == MPI_WIN_NULL);
    if (flavor_is("create") || flavor_is("dynamic")) free(memory);
    if (flavor_is("alloc_mem")) MPI_Free_mem(memory);
    free(starts);
}

static inline MPI_Group group_of(int member) {
    MPI_Group all, group;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &member, &group);
    MPI_Group_free(&all);
    return group;
}
