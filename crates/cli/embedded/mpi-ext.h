/* Programs for Open MPI include this for its extensions, which our mpi.h declares. */
#include <mpi.h>

#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_PCOLLREQ 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
