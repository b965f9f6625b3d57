/* Prints the file that MPI comes from: the one linked in, or with -DOPEN the one that dlopen finds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Initialized(int *flag);

int main(int argc, char **argv) {
    Dl_info found;
#ifdef OPEN
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
#else
    void *library = RTLD_DEFAULT;
    int flag;
    MPI_Initialized(&flag);
#endif
    if (!dladdr(dlsym(library, "MPI_Initialized"), &found)) return 1;
    puts(found.dli_fname);
    return 0;
}
