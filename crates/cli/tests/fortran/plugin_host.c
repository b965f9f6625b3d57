/* Loads each library that it is given as Python would, and has it use Fortran's sentinels. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int is_ignored(void *status, void *statuses) {
    return (status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE) ||
           (status == MPI_F08_STATUS_IGNORE && statuses == MPI_F08_STATUSES_IGNORE);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!plugin) return puts(dlerror()), 1;
        int failed = ((int (*)(void))dlsym(plugin, "use_sentinels"))();
        if (failed) return printf("%s fails check %d\n", argv[i], failed), 1;
    }
    if (dlsym(dlopen(NULL, RTLD_NOW), "mpi_send_")) return puts("the Fortran functions have become global"), 1;
    MPI_Finalize();
    return rank == 0 && puts("ok") < 0;
}
