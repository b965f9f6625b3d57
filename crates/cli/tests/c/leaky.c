/* Loses 123 bytes. */
#include <mpi.h>
#include <stdlib.h>

static void *volatile memory;

int main(int argc, char **argv) {
    memory = malloc(123);
    memory = NULL;
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
