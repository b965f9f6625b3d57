/* MPIX_Exact_sum. The Fortran and Rust tests sum the same terms. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "check.h"

enum { TERMS = 40000 };
/* Their sum, by exact fractions. A plain loop gives 7e288 in place of this -3e-282. */
static const uint64_t SUM = 0x857bd8e3e97779ef, SIGN = 1ull << 63, THE_NAN = 0x7ff8ull << 48;

/* The second half cancels all but the least of the first. */
static double term(int index) {
    int first = index % (TERMS / 2), exponent = first * 31 % 2001 - 1000;
    double value = ldexp((first * 7919 % 100003 - 50001) / 3.0, exponent);
    return index != first && exponent > -950 ? -value : value;
}

static double *all_terms(void) {
    static double terms[TERMS];
    for (int index = 0; index < TERMS; index++) terms[index] = term(index);
    return terms;
}

static uint64_t bits(double value) {
    uint64_t word;
    return memcpy(&word, &value, sizeof word), word;
}

static uint64_t sum_on(MPI_Comm comm, const void *terms, int count, MPI_Datatype datatype) {
    double sum = 7;
    CHECK(MPIX_Exact_sum(terms, count, datatype, &sum, comm) == MPI_SUCCESS);
    return bits(sum);
}

/* Each rank takes an uneven block. */
static uint64_t in_blocks(const double *terms, long count) {
    long start = count * rank * rank / (size * size), end = count * (rank + 1) * (rank + 1) / (size * size);
    return sum_on(WORLD, terms + start, end - start, MPI_DOUBLE);
}

#define SUM_OF(...) in_blocks((double[]){__VA_ARGS__}, sizeof (double[]){__VA_ARGS__} / sizeof(double))

static void corners(const double *terms) {
    CHECK(in_blocks(terms, TERMS) == SUM);
    CHECK(SUM_OF(1, 0x1p-53) == bits(1));
    CHECK(SUM_OF(1, 0x1p-53, 0x1p-1074) == bits(0x1.0000000000001p0));
    CHECK(SUM_OF(-1, -0x1p-52, -0x1p-53) == bits(-0x1.0000000000002p0));
    CHECK(SUM_OF(DBL_MAX, DBL_MAX, 0x1p-1074, -DBL_MAX, 0x1p-1073, -DBL_MAX) == 3);
    CHECK(SUM_OF(DBL_MAX, DBL_MAX) == bits(INFINITY));
    CHECK(SUM_OF(DBL_MAX, DBL_MAX, -INFINITY) == bits(-INFINITY));
    CHECK(SUM_OF(INFINITY, 1, -INFINITY) == THE_NAN && SUM_OF(1, -NAN, INFINITY) == THE_NAN);
    CHECK(SUM_OF(-0.0, -0.0) == SIGN && SUM_OF(-0.0, 0.0) == 0 && SUM_OF(-1, 1) == 0);
    CHECK(sum_on(WORLD, NULL, 0, MPI_DOUBLE) == 0);
}

static void flush_to_zero(void) {
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);
#else
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
    volatile double least = 0x1p-1074;
    CHECK(bits(least + least) == 0);
}

static void same_bits(void) {
    const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    double *terms = all_terms();
    MPI_Datatype dealt;
    MPI_Type_vector((TERMS - rank + size - 1) / size, 1, size, MPI_DOUBLE, &dealt);
    MPI_Type_commit(&dealt);
    CHECK(sum_on(WORLD, terms + rank, 1, dealt) == SUM);
    MPI_Type_free(&dealt);
    for (int turn = 0; turn < 8; turn++) {
        if (turn == 4) flush_to_zero();
        fesetround(modes[(turn + rank) % 4]);
        feclearexcept(FE_ALL_EXCEPT);
        corners(terms);
        CHECK(!fetestexcept(FE_ALL_EXCEPT));
    }
}

static void other_side(void) {
    MPI_Comm side, both;
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &both);
    double own[] = {rank, rank == 1 ? 1e300 : rank == 2 ? -1e300 : 0.5};
    CHECK(sum_on(both, own, 2, MPI_DOUBLE) == bits(rank == 0 ? 3 : 0.5));
    MPI_Comm_free(&both), MPI_Comm_free(&side);
}

static void refused_with(int code, int class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    CHECK(class_of(code) == class && strstr(text, words));
}

static void bad_arguments(void) {
    double terms[] = {1, 2}, sum = 7;
    MPI_Datatype mixed;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_LONG}, &mixed);
    refused_with(MPIX_Exact_sum(terms, 1, mixed, &sum, WORLD), MPI_ERR_TYPE, "commit");
    MPI_Type_commit(&mixed);
    refused_with(MPIX_Exact_sum(terms, 1, mixed, &sum, WORLD), MPI_ERR_TYPE, "a mixture of types");
    refused_with(MPIX_Exact_sum(terms, 2, MPI_FLOAT, &sum, WORLD), MPI_ERR_TYPE, "MPI_FLOAT, but only doubles");
    refused_with(MPIX_Exact_sum(terms, -1, MPI_DOUBLE, &sum, WORLD), MPI_ERR_COUNT, "count is -1");
    refused_with(MPIX_Exact_sum(NULL, 2, MPI_DOUBLE, &sum, WORLD), MPI_ERR_BUFFER, "buf is NULL");
    refused_with(MPIX_Exact_sum(MPI_IN_PLACE, 2, MPI_DOUBLE, &sum, WORLD), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE");
    refused_with(MPIX_Exact_sum(terms, 2, MPI_DOUBLE, NULL, WORLD), MPI_ERR_BUFFER, "sum is NULL");
    REFUSED(MPI_ERR_COMM, MPIX_Exact_sum(terms, 2, MPI_DOUBLE, &sum, MPI_COMM_NULL));
    CHECK(sum == 7);
    /* The sum may take the place of a term. */
    CHECK(MPIX_Exact_sum(terms, 2, MPI_DOUBLE, terms, WORLD) == MPI_SUCCESS && terms[0] == 3 * size);
    MPI_Type_free(&mixed);
}

/* All but three pages are the kernel's page of zeros. */
static void large_count(void) {
    MPI_Count count = (1ll << 31) + 1000;
    double sum, *terms = mmap(NULL, count * 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(terms != MAP_FAILED);
    madvise(terms, count * 8, MADV_HUGEPAGE);
    terms[0] = 1, terms[count / 2] = 2, terms[count - 1] = 4;
    CHECK(MPIX_Exact_sum_c(terms, count, MPI_DOUBLE, &sum, WORLD) == MPI_SUCCESS && sum == 7);
}

MAIN(MPI_THREAD_SINGLE, CASE(same_bits), CASE(other_side), CASE(bad_arguments), CASE(large_count))
