#include <mpi.h>
#include <stdio.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

void report_(MPI_Fint *comm, MPI_Fint *key, MPI_Fint *status) {
    MPI_Comm copy;
    MPI_Aint *value;
    int found;
    MPI_Comm_dup(MPI_Comm_f2c(*comm), &copy);
    MPI_Comm_get_attr(copy, *key, &value, &found);
    printf("attribute %ld, barriers %d, ignored %d\n", found ? (long)*value : -1, barriers,
           status == MPI_F_STATUS_IGNORE);
}
