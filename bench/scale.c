/* What a rank costs in a large job. It runs the common collectives and checks them. Rank 0 then prints the
 * mean memory in KiB, and the mean and greatest number of descriptors. */
#include <dirent.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

static void check(int holds) {
    if (!holds) MPI_Abort(WORLD, 3);
}

static void run_collectives(int rank, int size) {
    int *out = malloc(size * sizeof *out), *in = malloc(size * sizeof *in), word = rank;
    double real = rank, sum;
    MPI_Barrier(WORLD);
    MPI_Bcast(&word, 1, MPI_INT, size - 1, WORLD);
    MPI_Allreduce(&real, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    check(word == size - 1 && sum == size * (size - 1.0) / 2);
    MPI_Allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    for (int other = 0; other < size; other++) {
        check(in[other] == other);
        out[other] = rank - other;
    }
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    for (int other = 0; other < size; other++)
        check(in[other] == other - rank);
    free(out), free(in);
}

/* Shared pages count in proportion. */
static double memory(void) {
    char line[128];
    double kib = 0;
    FILE *maps = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, maps) && sscanf(line, "Pss: %lf", &kib) != 1) {}
    fclose(maps);
    return kib;
}

static double descriptors(void) {
    /* Neither ".", ".." nor the listing's own. */
    int count = -3;
    DIR *listing = opendir("/proc/self/fd");
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

/* With any argument it only starts and stops. */
int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc == 1) {
        run_collectives(rank, size);
        MPI_Barrier(WORLD);
        double own[2] = {memory(), descriptors()}, sums[2], most[2];
        MPI_Reduce(own, sums, 2, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        MPI_Reduce(own, most, 2, MPI_DOUBLE, MPI_MAX, 0, WORLD);
        if (rank == 0) printf("%.0f %.1f %.0f\n", sums[0] / size, sums[1] / size, most[1]);
    }
    return MPI_Finalize();
}
