// Needs the C++ runtime as well as MPI, and prints its arguments.
#include <mpi.h>

#include <iostream>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::cout << "C++ rank " << rank;
    for (int i = 1; i < argc; i++) std::cout << ' ' << argv[i];
    std::cout << '\n';
    return MPI_Finalize();
}
