/* A buffer has a twin on the host with the same random bytes. A case makes its calls on the twins and then on the
   buffers, and both must end up alike, holes and surroundings too. The other tests vouch for the host's results. */
#include <stdbool.h>

#include "../c/check.h"
#include "../c/forms.h"
#include "device.h"
#include "stand_in.h"

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH(array, index) for (int index = 0; index < COUNT(array); index++)

enum { KIB = 1 << 10, MIB = 1 << 20, GUARD = 64 };

struct buffer {
    enum memory_kind kind;
    /* The allocation has `total` bytes, and the buffer starts `offset` into it. */
    size_t offset, total;
    unsigned char *actual, *twin;
};

static enum { TWIN, ACTUAL, SIDES } side;
#define ON_BOTH_SIDES for (side = TWIN; side < SIDES; side++)
#define AT(buffer) ((side == TWIN ? (buffer).twin : (buffer).actual) + (buffer).offset)

/* What a failure says about the step in hand. */
static char step[200];
#define STEP(...) snprintf(step, sizeof step, __VA_ARGS__)

static uint64_t random_word(void) {
    static uint64_t calls;
    uint64_t bits = (++calls + ((uint64_t)rank << 48)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return bits ^ bits >> 29;
}

static void copy_twin(struct buffer buffer) { transfer(buffer.kind, buffer.actual, buffer.twin, buffer.total); }

static void refill(struct buffer buffer) {
    uint64_t word = random_word(), stride = random_word() | 1;
    for (size_t i = 0; i < buffer.total; i += sizeof word, word += stride)
        memcpy(buffer.twin + i, &(uint64_t){word ^ word >> 32}, sizeof word);
    copy_twin(buffer);
}

/* Any number names a kind, so that a case can go through them by counting. */
static struct buffer new_buffer(int kind, size_t bytes, size_t offset) {
    size_t total = offset + bytes + GUARD;
    kind %= MEMORY_KINDS;
    struct buffer buffer = {kind, offset, total, allocate(kind, total), malloc(total + sizeof(uint64_t))};
    refill(buffer);
    return buffer;
}

#define VERIFY(buffer) verify(buffer, #buffer, __FILE__, __LINE__)
#define DROP(buffer) (VERIFY(buffer), discard(buffer))

static void verify(struct buffer buffer, const char *name, const char *file, int line) {
    static const char *const KINDS[] = {"device", "host", "pool", "managed", "pinned"};
    static unsigned char piece[4 * MIB];
    for (size_t start = 0; start < buffer.total; start += sizeof piece) {
        size_t bytes = buffer.total - start < sizeof piece ? buffer.total - start : sizeof piece, at = 0;
        transfer(buffer.kind, piece, buffer.actual + start, bytes);
        if (!memcmp(piece, buffer.twin + start, bytes)) continue;
        while (at < bytes - 1 && piece[at] == buffer.twin[start + at]) at++;
        fprintf(stderr, "%s:%d: rank %d: %s: byte %td of `%s` in %s memory is %#x, but %#x on the host\n", file, line,
                rank, step, (ptrdiff_t)(start + at - buffer.offset), name, KINDS[buffer.kind], piece[at],
                buffer.twin[start + at]);
        exit(1);
    }
}

/* Overwriting it first spoils the data of a send that was called complete too soon. */
static void discard(struct buffer buffer) {
    memset(buffer.twin, 0, buffer.total);
    copy_twin(buffer);
    release(buffer.kind, buffer.actual);
    free(buffer.twin);
}

static void pass_on(const void *out, void *in, int bytes) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, NEXT, 0, in, bytes, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Each rank sends to the next. */
static void ring(int from_kind, int to_kind, int bytes) {
    struct buffer out = new_buffer(from_kind, bytes, 256), in = new_buffer(to_kind, bytes, 512);
    ON_BOTH_SIDES pass_on(AT(out), AT(in), bytes);
    DROP(out), DROP(in);
}

/* A counter's growth from now on, or a level. */
struct gauge {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
};

static struct gauge watch(const char *name, int class) {
    struct gauge gauge;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_session_create(&gauge.session) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(gauge.session, index, NULL, &gauge.handle, &count) == MPI_SUCCESS);
    MPI_T_pvar_start(gauge.session, MPI_T_PVAR_ALL_HANDLES);
    return gauge;
}

#define COUNTER(name) watch(name, MPI_T_PVAR_CLASS_COUNTER)
#define LEVEL(name) watch(name, MPI_T_PVAR_CLASS_LEVEL)

static long reading(struct gauge gauge) {
    unsigned long long value;
    CHECK(MPI_T_pvar_read(gauge.session, gauge.handle, &value) == MPI_SUCCESS);
    return value;
}

/* Over all ranks, since either end of a message may count it. */
static long total(struct gauge gauge) {
    long sum = reading(gauge);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
    return sum;
}
