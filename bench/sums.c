/* Prints the time of MPIX_Exact_sum over that of a plain loop and MPI_Allreduce, as the median of runs that take turns. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 11, LONGEST = 10000000 };

static double uniform(void) { return drand48(); }
static double narrow(void) { return ldexp(drand48() - 0.5, lrand48() % 30); }
static double wide(void) { return ldexp(drand48() - 0.5, lrand48() % 2000 - 1000); }
static double repeated(void) { return 0.1; }
static double sparse(void) { return lrand48() % 2 ? drand48() : 0; }

static const struct {
    const char *name;
    double (*next)(void);
} KINDS[] = {{"0 to 1", uniform}, {"30 exponents", narrow}, {"2,000 exponents", wide}, {"one value", repeated},
             {"half zeros", sparse}};
enum { KIND_COUNT = sizeof KINDS / sizeof *KINDS };

static void plain(const double *terms, int count, double *sum) {
    double own = 0;
    for (int index = 0; index < count; index++) own += terms[index];
    MPI_Allreduce(&(double){own}, sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void exact(const double *terms, int count, double *sum) {
    MPIX_Exact_sum(terms, count, MPI_DOUBLE, sum, MPI_COMM_WORLD);
}

/* Microseconds for a call. */
static double time_of(void (*way)(const double *, int, double *), const double *terms, int count) {
    int calls = 1 + LONGEST / (count + 2000);
    double sum;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int call = 0; call < calls; call++) way(terms, count, &sum);
    return (MPI_Wtime() - start) * 1e6 / calls;
}

static int compare(const void *left, const void *right) {
    return (*(double *)left > *(double *)right) - (*(double *)left < *(double *)right);
}

static double median(double *times) { return qsort(times, RUNS, sizeof *times, compare), times[RUNS / 2]; }

int main(void) {
    int rank;
    double *terms = malloc(LONGEST * sizeof *terms);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srand48(rank);
    if (rank == 0) puts("data | doubles a rank | plain, us | exact, us | ratio");
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        for (int index = 0; index < LONGEST; index++) terms[index] = KINDS[kind].next();
        for (int count = 100; count <= LONGEST; count *= 10) {
            double plains[RUNS], exacts[RUNS];
            for (int run = 0; run < RUNS; run++)
                plains[run] = time_of(plain, terms, count), exacts[run] = time_of(exact, terms, count);
            double slow = median(exacts), fast = median(plains);
            if (rank == 0) printf("%s | %d | %.2f | %.2f | %.2f\n", KINDS[kind].name, count, fast, slow, slow / fast);
        }
    }
    free(terms);
    MPI_Finalize();
    return 0;
}
