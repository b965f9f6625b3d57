/* Every collective in every form against a plain reference, on any number of ranks and under any tuning. */
#include <stdint.h>

#include "check.h"
#include "forms.h"

/* In words. They fit a post, a slot, and neither a cell nor one rank's share of the arithmetic. */
static const int COUNTS[] = {1, 40, 2500};
enum { LONGEST = 2500, LONGEST_BLOCK = 300 };

static uint64_t *in, *out, *wanted;
static int form, root;

static uint64_t mix(uint64_t left, uint64_t right) {
    return (((left << 23 | left >> 41) ^ right) + 1) * 0x9e3779b97f4a7c15;
}

/* The bits of doubles of both signs and many magnitudes, whose sum depends on its association. */
static uint64_t word(int from, int index) { return (mix(mix(from, 0), index) & ~(0x7f8ull << 52)) | 1ull << 62; }

static uint64_t add_reals(uint64_t left, uint64_t right) {
    union { uint64_t bits; double real; } sum = {left}, term = {right};
    sum.real += term.real;
    return sum.bits;
}

static uint64_t add_integers(uint64_t left, uint64_t right) { return left + right; }

static void mix_all(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((uint64_t *)right)[i] = mix(((uint64_t *)left)[i], ((uint64_t *)right)[i]);
}

/* The documented order: split at the largest power of two below the number of ranks. */
static uint64_t reduced(uint64_t (*combine)(uint64_t, uint64_t), int first, int ranks, int index) {
    int half = 1;
    if (ranks == 1) return word(first, index);
    while (2 * half < ranks) half *= 2;
    return combine(reduced(combine, first, half, index), reduced(combine, first + half, ranks - half, index));
}

/* Checks the first words of the result, and blanks them for the next call. */
static void expect(const uint64_t *words, int count) {
    CHECK(!memcmp(in, words, count * sizeof *in));
    memset(in, 0, count * sizeof *in);
}

static void reductions(uint64_t (*combine)(uint64_t, uint64_t), MPI_Datatype type, MPI_Op op, int count) {
    int share = count / size;
    for (int i = 0; i < count; i++) wanted[i] = reduced(combine, 0, size, i);
    IN_FORM(Allreduce, allreduce, out, in, count, type, op, WORLD);
    expect(wanted, count);
    IN_FORM(Reduce, reduce, out, in, count, type, op, root, WORLD);
    expect(wanted, rank == root ? count : 0);
    IN_FORM(Reduce_scatter_block, reduce_scatter_block, out, in, share, type, op, WORLD);
    expect(wanted + rank * share, share);
    for (int i = 0; i < count; i++) wanted[i] = reduced(combine, 0, rank + 1, i);
    IN_FORM(Scan, scan, out, in, count, type, op, WORLD);
    expect(wanted, count);
}

static void moves(int count) {
    int each = count < LONGEST_BLOCK ? count : LONGEST_BLOCK;
    for (int i = 0; i < count; i++) wanted[i] = word(root, i), in[i] = rank == root ? wanted[i] : 0;
    IN_FORM(Bcast, bcast, in, count, MPI_UINT64_T, root, WORLD);
    expect(wanted, count);
    for (int i = 0; i < size * each; i++) wanted[i] = word(i / each, i % each);
    IN_FORM(Gather, gather, out, each, MPI_UINT64_T, in, each, MPI_UINT64_T, root, WORLD);
    expect(wanted, rank == root ? size * each : 0);
    IN_FORM(Allgather, allgather, out, each, MPI_UINT64_T, in, each, MPI_UINT64_T, WORLD);
    expect(wanted, size * each);
    for (int i = 0; i < size * each; i++) wanted[i] = word(i / each, rank * each + i % each);
    IN_FORM(Scatter, scatter, out, each, MPI_UINT64_T, in, each, MPI_UINT64_T, root, WORLD);
    expect(wanted + root * each, each);
    IN_FORM(Alltoall, alltoall, out, each, MPI_UINT64_T, in, each, MPI_UINT64_T, WORLD);
    expect(wanted, size * each);
}

static void exact_results(void) {
    MPI_Op mixing;
    int room = LONGEST + size * LONGEST_BLOCK;
    in = calloc(room, sizeof *in), out = calloc(room, sizeof *out), wanted = calloc(room, sizeof *wanted);
    for (int i = 0; i < room; i++) out[i] = word(rank, i);
    MPI_Op_create(mix_all, 0, &mixing);
    /* The first calls of a form come before the communicator has collective flags, and the others after. */
    for (int step = 0; step < 12; step++) {
        int count = COUNTS[step / 3 % 3];
        form = step % 3, root = step * 5 % size;
        IN_FORM(Barrier, barrier, WORLD);
        moves(count);
        reductions(add_reals, MPI_DOUBLE, MPI_SUM, count);
        reductions(add_integers, MPI_UINT64_T, MPI_SUM, count);
        reductions(mix, MPI_UINT64_T, mixing, count);
    }
    MPI_Op_free(&mixing);
    free(in), free(out), free(wanted);
}

MAIN(MPI_THREAD_SINGLE, CASE(exact_results))
