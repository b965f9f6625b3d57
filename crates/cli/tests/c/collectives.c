#include <limits.h>
#include <stdint.h>

#include "check.h"
#include "forms.h"

#define MOST_RANKS 16

static void all_forms(void) {
    for (int form = 0; form < 3; form++) {
        int root = form % size, one, out[MOST_RANKS], in[MOST_RANKS], ones[MOST_RANKS], reversed[MOST_RANKS];
        for (int i = 0; i < size; i++)
            out[i] = 100 * rank + i, ones[i] = 1, reversed[i] = size - 1 - i;
        IN_FORM(Barrier, barrier, WORLD);
        one = rank;
        IN_FORM(Bcast, bcast, &one, 1, MPI_INT, root, WORLD);
        CHECK(one == root);
        IN_FORM(Scatter, scatter, out, 1, MPI_INT, &one, 1, MPI_INT, root, WORLD);
        CHECK(one == 100 * root + rank);
        IN_FORM(Gatherv, gatherv, &rank, 1, MPI_INT, in, ones, reversed, MPI_INT, root, WORLD);
        CHECK(rank != root || !memcmp(in, reversed, size * sizeof *in));
        in[rank] = size - 1 - rank;
        IN_FORM(Allgather, allgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, MPI_INT, WORLD);
        CHECK(!memcmp(in, reversed, size * sizeof *in));
        IN_FORM(Alltoall, alltoall, out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
        for (int i = 0; i < size; i++)
            CHECK(in[i] == 100 * i + rank);
        IN_FORM(Reduce_scatter_block, reduce_scatter_block, out, &one, 1, MPI_INT, MPI_MAX, WORLD);
        CHECK(one == 100 * (size - 1) + rank);
        IN_FORM(Exscan, exscan, ones, &one, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(rank == 0 || one == rank);
    }
}

/* The top bit must not count as a sign, at any width or length. */
static void unsigned_extremes(void) {
#define EXTREMES(type, datatype)                                                   \
    for (int count = 1; count <= 4099; count += 683) {                             \
        static type mine[4099], most[4099], least[4099];                           \
        for (int i = 0; i < count; i++)                                            \
            mine[i] = rank == i % size ? (type)-2 : 3;                             \
        MPI_Allreduce(mine, most, count, datatype, MPI_MAX, WORLD);                \
        MPI_Allreduce(mine, least, count, datatype, MPI_MIN, WORLD);               \
        for (int i = 0; i < count; i++)                                            \
            CHECK(most[i] == (type)-2 && least[i] == 3);                           \
    }
    EXTREMES(unsigned char, MPI_UNSIGNED_CHAR)
    EXTREMES(unsigned short, MPI_UNSIGNED_SHORT)
    EXTREMES(unsigned, MPI_UNSIGNED)
    EXTREMES(unsigned long, MPI_UNSIGNED_LONG)
    EXTREMES(unsigned long long, MPI_UNSIGNED_LONG_LONG)
    EXTREMES(uint8_t, MPI_UINT8_T)
    EXTREMES(uint16_t, MPI_UINT16_T)
    EXTREMES(uint32_t, MPI_UINT32_T)
    EXTREMES(uint64_t, MPI_UINT64_T)
}

/* Appends hexadecimal digits, so the result spells the order of its operands. */
static void append(void *left, void *right, int *count, MPI_Datatype *datatype) {
    uint64_t *first = left, *second = right;
    CHECK(*datatype == MPI_UINT64_T);
    for (int i = 0; i < *count; i++) {
        int shift = 0;
        while (second[i] >> shift)
            shift += 4;
        second[i] |= first[i] << shift;
    }
}

static void rank_order(void) {
    static uint64_t mine[40000], result[40000];
    uint64_t all = 0, up_to_me = 0;
    int form = 0;
    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    for (int i = 0; i < size; i++) {
        all = all << 4 | (i + 1);
        up_to_me = i == rank ? all : up_to_me;
    }
    for (int count = size; count <= 40000; count *= 9, form = (form + 1) % 3) {
        for (int i = 0; i < count; i++)
            mine[i] = rank + 1;
        IN_FORM(Allreduce, allreduce, mine, result, count, MPI_UINT64_T, op, WORLD);
        CHECK(result[0] == all && result[count - 1] == all);
        memset(result, 0, sizeof result);
        IN_FORM(Reduce, reduce, mine, result, count, MPI_UINT64_T, op, size / 2, WORLD);
        CHECK(rank != size / 2 || result[count - 1] == all);
        IN_FORM(Scan, scan, mine, result, count, MPI_UINT64_T, op, WORLD);
        CHECK(result[count - 1] == up_to_me);
        IN_FORM(Reduce_scatter_block, reduce_scatter_block, mine, result, count / size, MPI_UINT64_T, op, WORLD);
        CHECK(result[0] == all);
    }
    MPI_Op_free(&op);
}

/* A sum has the same bits whatever the count, and so whatever the algorithm. */
static void reproducible(void) {
    static double mine[100000], sums[100000];
    double first = 0;
    for (int round = 0; round < 24; round++) {
        int count = round < 20 ? 1 : 1 + (round - 19) * 24000;
        for (int i = 0; i < count; i++)
            mine[i] = (rank % 2 ? -1e9 : 1e9) / (rank + 3) + 0.1 * rank;
        MPI_Allreduce(mine, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
        first = round == 0 ? sums[0] : first;
        for (int i = 0; i < count; i++)
            CHECK(sums[i] == first);
    }
}

static void neighbours(void) {
    int periodic = 1, left, right, out[2] = {10 * rank, 10 * rank + 1}, in[2];
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &left, &right);
    for (int form = 0; form < 3; form++) {
        in[0] = in[1] = -1;
        IN_FORM(Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, ring);
        CHECK(in[0] == 10 * left + 1 && in[1] == 10 * right);
    }
    MPI_Comm_free(&ring);
}

MAIN(MPI_THREAD_SINGLE, CASE(all_forms), CASE(unsigned_extremes), CASE(rank_order), CASE(reproducible),
     CASE(neighbours))
