/* Computes pi as the area under 4 / (1 + x^2) from 0 to 1, with each rank summing some of the strips.
 *
 *     rankwire run -n 4 examples/pi.c [STRIPS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    char *rest = "";
    long strips = argc > 1 ? strtol(argv[1], &rest, 10) : 10000000;
    if (strips < 1 || *rest) {
        if (rank == 0) fprintf(stderr, "pi: the number of strips must be 1 or more, not \"%s\"\n", argv[1]);
        MPI_Finalize();
        return 2;
    }

    double heights = 0, all_heights;
    for (long strip = rank; strip < strips; strip += size) {
        double x = (strip + 0.5) / strips;
        heights += 4 / (1 + x * x);
    }
    MPI_Reduce(&heights, &all_heights, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is about %.10f (%ld strips, %d ranks)\n", all_heights / strips, strips, size);

    MPI_Finalize();
    return 0;
}
