/* Loses 123 bytes. */
#include <mpi.h>
#include <stdlib.h>

static void *volatile memory;

/* The checkers take any copy of the address that malloc has left on the stack for a reference. */
static void wipe_stack(void) {
    volatile char room[1 << 16];
    for (unsigned i = 0; i < sizeof room; i++) room[i] = 0;
}

int main(int argc, char **argv) {
    memory = malloc(123);
    memory = NULL;
    wipe_stack();
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
