/* Runs a program that knows only the host on the stand-in's device memory. aliases.awk writes the rest. */
#include <mpi.h>
#include <stdbool.h>

#include "device.h"
#include "stand_in.h"

static atomic_bool has_aliased;

/* MPI_BOTTOM, MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC lie within a page of 0. */
static void *alias(const void *buffer) {
    if ((uintptr_t)buffer + 4096 < 2 * 4096) return (void *)buffer;
    has_aliased = true;
    return (void *)((uintptr_t)buffer | ALIAS_BIT);
}

__attribute__((constructor)) static void start(void) {
    driver_symbol("stand_in");
    enter_context();
}

__attribute__((destructor)) static void end(void) {
    if (!has_aliased) fputs("no buffer was in device memory\n", stderr), _exit(1);
}
