/* Poisson's equation on a small square, solved again and again by PETSc's conjugate gradients, as the pressure is in a
 * flow. Each iteration exchanges a halo and makes three reductions. */
#include <petscdmda.h>
#include <petscksp.h>

#define EDGE 64
#define SOLVES 800

static PetscErrorCode fill_laplacian(DM grid, Mat matrix) {
    DMDALocalInfo own;
    PetscCall(DMDAGetLocalInfo(grid, &own));
    for (PetscInt j = own.ys; j < own.ys + own.ym; j++)
        for (PetscInt i = own.xs; i < own.xs + own.xm; i++) {
            MatStencil star[] = {{.i = i, .j = j}, {.i = i - 1, .j = j}, {.i = i + 1, .j = j},
                                 {.i = i, .j = j - 1}, {.i = i, .j = j + 1}};
            PetscScalar weights[] = {4, -1, -1, -1, -1};
            for (int k = 0; k < 5; k++)
                if (star[k].i >= 0 && star[k].i < EDGE && star[k].j >= 0 && star[k].j < EDGE)
                    PetscCall(MatSetValuesStencil(matrix, 1, star, 1, &star[k], &weights[k], INSERT_VALUES));
        }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

int main(int argc, char **argv) {
    DM grid;
    Mat matrix;
    Vec source, solution;
    KSP solver;
    PC preconditioner;
    PetscReal norm;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR, EDGE, EDGE,
                           PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateMatrix(grid, &matrix));
    PetscCall(fill_laplacian(grid, matrix));
    PetscCall(MatCreateVecs(matrix, &solution, &source));
    PetscCall(VecSet(source, 1));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPGetPC(solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, PCJACOBI));
    PetscCall(KSPSetTolerances(solver, 1e-10, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));

    /* The first solve absorbs what is left of the launch. */
    PetscCall(KSPSolve(solver, source, solution));
    double start = MPI_Wtime();
    for (int i = 0; i < SOLVES; i++) PetscCall(KSPSolve(solver, source, solution));
    double seconds = MPI_Wtime() - start;
    PetscCall(VecNorm(solution, NORM_2, &norm));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "result %.12g\nseconds %g\n", (double)norm, seconds));

    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&solution));
    PetscCall(VecDestroy(&source));
    PetscCall(MatDestroy(&matrix));
    PetscCall(DMDestroy(&grid));
    return PetscFinalize();
}
