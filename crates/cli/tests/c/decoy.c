/* Stands in for another MPICH: a library that has just enough to link which_library.c. */
int MPI_Initialized(int *flag) {
    *flag = 0;
    return 0;
}
