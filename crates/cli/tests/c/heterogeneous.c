/* What x86-64 and aarch64 do differently: long double, the sign of char, and the NaN that a processor makes.
 * Each case passes on any mix of the two. */
#include "check.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stddef.h>

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define LONGEST 17001
#define MOST_RANKS 8

static const int lengths[] = {1, 3, 700, LONGEST};
static long double out[MOST_RANKS * LONGEST], in[MOST_RANKS * LONGEST];

/* It needs more bits than a double has. Both formats hold it, and sums of a few. */
static long double value(int owner, int i) { return (i % 2 ? -1 : 1) * (owner + 1 + i % 100 + 0x1p-52L * (i % 7)); }

static long double total(int owners, int i) { return owners ? total(owners - 1, i) + value(owners - 1, i) : 0; }

static void fill(int count) { EACH(i, count) out[i] = value(rank, i), in[i] = 0; }

static void has_values_of(int owner, const long double *array, int count) {
    EACH(i, count) CHECK(array[i] == value(owner, i));
}

/* Packed, it has 21 bytes, so frames end in the middle of its numbers. */
struct record {
    char letter;
    long double number;
    int owner;
};
static struct record records[2][LONGEST];

static MPI_Datatype record_type(void) {
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1},
                           (MPI_Aint[]){0, offsetof(struct record, number), offsetof(struct record, owner)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_LONG_DOUBLE, MPI_INT}, &type);
    MPI_Type_commit(&type);
    EACH(i, LONGEST) records[0][i] = (struct record){'a' + i % 26, value(rank, i), rank};
    return type;
}

static void has_records_of(int owner, int count) {
    EACH(i, count) {
        struct record *got = &records[1][i];
        CHECK(got->letter == 'a' + i % 26 && got->number == value(owner, i) && got->owner == owner);
    }
    memset(records[1], 0, count * sizeof(struct record));
}

static int digits_of(int other) {
    int all[MOST_RANKS];
    MPI_Allgather(&(int){LDBL_MANT_DIG}, 1, MPI_INT, all, 1, MPI_INT, WORLD);
    return all[other];
}

#define TRADE(from_array, into_array, count, type) \
    MPI_Sendrecv(from_array, count, type, to, 0, into_array, count, type, from, 0, WORLD, MPI_STATUS_IGNORE)

static void messages(void) {
    MPI_Datatype record = record_type();
    EACH(step, size) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        EACH(which, 4) {
            int count = lengths[which], bytes = 0, position = 0;
            fill(2 * count);
            TRADE(out, in, count, MPI_C_LONG_DOUBLE_COMPLEX);
            has_values_of(from, in, 2 * count);
            MPI_Sendrecv_replace(out, count, MPI_LONG_DOUBLE, to, 0, from, 0, WORLD, MPI_STATUS_IGNORE);
            has_values_of(from, out, count);
            TRADE(records[0], records[1], count, record);
            has_records_of(from, count);

            MPI_Pack(records[0], count, record, out, sizeof out, &bytes, WORLD);
            MPI_Sendrecv(out, bytes, MPI_PACKED, to, 0, records[1], count, record, from, 0, WORLD, MPI_STATUS_IGNORE);
            has_records_of(from, count);
            TRADE(out, in, bytes, MPI_PACKED);
            MPI_Unpack(in, bytes, &position, records[1], count, record, WORLD);
            has_records_of(from, count);
        }
        MPI_Request requests[2];
        MPI_Psend_init(records[0], 7, 1000, record, to, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(records[1], 2, 3500, record, from, 0, WORLD, MPI_INFO_NULL, &requests[1]);
        EACH(round, 2) {
            MPI_Startall(2, requests);
            EACH(i, 7) MPI_Pready(6 - i, requests[0]);
            EACH(i, 2) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            has_records_of(from, 7000);
        }
        EACH(i, 2) MPI_Request_free(&requests[i]);

        /* Only what goes to or from an x86-64 is rounded. */
        long double edges[] = {1 + 0x1p-100L, INFINITY, -0.0L, 0x1p-16440L, 0x1p16383L, NAN};
        TRADE(edges, in, 6, MPI_LONG_DOUBLE);
        CHECK(in[0] == (digits_of(from) == 113 ? edges[0] : 1) && signbit(in[2]) && isnan(in[5]));
        for (int i = 1; i < 5; i++)
            CHECK(in[i] == edges[i]);
    }
    MPI_Type_free(&record);
}

static void add_records(void *left, void *right, int *count, MPI_Datatype *type) {
    EACH(i, *count)((struct record *)right)[i].number += ((struct record *)left)[i].number;
}

static void collectives(void) {
    MPI_Datatype record = record_type();
    MPI_Request request;
    MPI_Op add;
    MPI_Op_create(add_records, 0, &add);
    /* The first calls of a communicator take messages, and later ones shared memory. */
    EACH(round, 8) {
        int count = lengths[round % 4], root = round % size;
        fill(size * count);
        MPI_Bcast(records[rank != root], count, record, root, WORLD);
        if (rank != root)
            has_records_of(root, count);
        MPI_Allgather(out, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, WORLD);
        EACH(other, size) has_values_of(other, in + other * count, count);
        MPI_Ialltoall(out, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EACH(other, size) EACH(i, count) CHECK(in[other * count + i] == value(other, rank * count + i));
        MPI_Scatter(out, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, root, WORLD);
        EACH(i, count) CHECK(in[i] == value(root, rank * count + i));
        MPI_Gather(out, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, root, WORLD);
        EACH(other, rank == root ? size : 0) has_values_of(other, in + other * count, count);

        /* The pieces of these end within numbers. */
        int each = count / size;
        MPI_Alltoall(records[0], each, record, records[1], each, record, WORLD);
        EACH(i, each * size) CHECK(records[1][i].number == value(i / each, rank * each + i % each));
        MPI_Alltoall(MPI_IN_PLACE, 0, record, records[1], each, record, WORLD);
        has_records_of(rank, each * size);
        MPI_Allgather(records[0], each, record, records[1], each, record, WORLD);
        EACH(i, each * size) CHECK(records[1][i].number == value(i / each, i % each));

        /* A rank that passes numbers on must not round them. */
        int digits = digits_of(root);
        EACH(i, count) in[i] = out[size * count + i] = rank == root ? 1 + LDBL_EPSILON : 0;
        long double sent = digits == 113 ? 1 + 0x1p-112L : 1 + 0x1p-63L;
        MPI_Bcast(in, count, MPI_LONG_DOUBLE, root, WORLD);
        EACH(i, count) CHECK(in[i] == sent);
        MPI_Allgather(out + size * count, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, WORLD);
        EACH(i, count) CHECK(in[root * count + i] == sent);

        MPI_Allreduce(out, in, count, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
        EACH(i, count) CHECK(in[i] == total(size, i));
        MPI_Scan(out, in, count, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
        EACH(i, count) CHECK(in[i] == total(rank + 1, i));
        MPI_Reduce_scatter_block(out, in, count, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
        EACH(i, count) CHECK(in[i] == total(size, rank * count + i));
        MPI_Ireduce(out, in, count / 2, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, root, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EACH(i, rank == root ? count / 2 * 2 : 0) CHECK(in[i] == total(size, i));
        MPI_Allreduce(records[0], records[1], count, record, add, WORLD);
        EACH(i, count) CHECK(records[1][i].number == total(size, i));
    }
}

static void is_alike_everywhere(const void *bytes, int len) {
    char first[200];
    memcpy(first, bytes, len);
    MPI_Bcast(first, len, MPI_BYTE, 0, WORLD);
    CHECK(!memcmp(first, bytes, len));
}

static void has_one_value(long double number) {
    char text[60] = "";
    snprintf(text, sizeof text, "%.40Le", number);
    is_alike_everywhere(text, sizeof text);
}

static void sums(void) {
    EACH(round, 12) {
        long double third = 1.0L / (3 + rank + round), result, exact = 0;
        EACH(which, 3) {
            MPI_Allreduce(&third, &result, 1, MPI_LONG_DOUBLE, ((MPI_Op[]){MPI_PROD, MPI_MAX, MPI_SUM})[which], WORLD);
            has_one_value(result);
        }
        EACH(other, size) exact += 1.0L / (3 + other + round);
        CHECK(fabsl(result - exact) < 0x1p-61L);

        long double complex turn = third + I * third, product;
        MPI_Allreduce(&turn, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, WORLD);
        has_one_value(creall(product)), has_one_value(cimagl(product));

        struct { long double value; int index; } best = {value(rank, 2), rank};
        MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, WORLD);
        CHECK(best.value == value(size - 1, 2) && best.index == size - 1);

        /* Opposite infinities make a NaN, whose sign the processors choose differently. */
        double doubles[20];
        EACH(i, 20) doubles[i] = i % 3 ? 1.0 / (i + rank) : (rank + i) % 2 ? INFINITY : -INFINITY;
        MPI_Allreduce(MPI_IN_PLACE, doubles, round % 2 ? 20 : 1, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(isnan(doubles[0]));
        is_alike_everywhere(doubles, round % 2 ? sizeof doubles : sizeof(double));
        third = rank % 2 ? INFINITY : -INFINITY;
        MPI_Allreduce(&third, &result, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
        has_one_value(result);

        char greatest = (char)(rank ? 1 : 200);
        MPI_Allreduce(MPI_IN_PLACE, &greatest, 1, MPI_CHAR, MPI_MAX, WORLD);
        is_alike_everywhere(&greatest, 1);
    }
    /* Like processors among themselves lose no bit. */
    MPI_Comm like;
    int place;
    MPI_Comm_split(WORLD, LDBL_MANT_DIG, 0, &like);
    MPI_Comm_rank(like, &place);
    long double sum = place ? 0 : 1 + LDBL_EPSILON, local = LDBL_EPSILON;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, like);
    MPI_Reduce_local(&sum, &local, 1, MPI_LONG_DOUBLE, MPI_SUM);
    CHECK(sum == 1 + LDBL_EPSILON && local == 1 + 2 * LDBL_EPSILON);
}

/* `own` is this rank's part, which starts at that displacement. */
static void access_window(MPI_Win window, long double *own, MPI_Aint start) {
    MPI_Datatype record = record_type();
    MPI_Aint starts[MOST_RANKS];
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
    EACH(step, size) EACH(which, 4) {
        int to = (rank + step) % size, from = (rank + size - step) % size, count = lengths[which];
        long double old;
        fill(count);
        MPI_Win_fence(0, window);
        MPI_Put(out, count, MPI_LONG_DOUBLE, to, starts[to], count, MPI_LONG_DOUBLE, window);
        MPI_Win_fence(0, window);
        has_values_of(from, own, count);
        MPI_Win_fence(0, window);
        MPI_Accumulate(out, count, MPI_LONG_DOUBLE, to, starts[to], count, MPI_LONG_DOUBLE, MPI_SUM, window);
        MPI_Get_accumulate(out, count, MPI_LONG_DOUBLE, in, count, MPI_LONG_DOUBLE, to, starts[to], count,
                           MPI_LONG_DOUBLE, MPI_SUM, window);
        MPI_Fetch_and_op(out, &old, MPI_LONG_DOUBLE, to, starts[to], MPI_SUM, window);
        MPI_Win_fence(0, window);
        CHECK(old == 3 * out[0]);
        EACH(i, count) CHECK(in[i] == 2 * out[i] && own[i] == (i ? 3 : 4) * value(from, i));
        MPI_Win_fence(0, window);

        int bytes = 0, position = 0;
        MPI_Pack(out, count, MPI_LONG_DOUBLE, in, sizeof in, &bytes, WORLD);
        MPI_Put(in, bytes, MPI_PACKED, to, starts[to], count, MPI_LONG_DOUBLE, window);
        MPI_Win_fence(0, window);
        has_values_of(from, own, count);
        MPI_Get(in + count, bytes, MPI_PACKED, to, starts[to], count, MPI_LONG_DOUBLE, window);
        MPI_Win_fence(0, window);
        MPI_Unpack(in + count, bytes, &position, in, count, MPI_LONG_DOUBLE, WORLD);
        has_values_of(rank, in, count);

        MPI_Put(records[0], count, record, to, starts[to], count, record, window);
        MPI_Win_fence(0, window);
        MPI_Get(records[1], count, record, to, starts[to], count, record, window);
        MPI_Win_fence(0, window);
        has_records_of(rank, count);
        memcpy(records[1], own, count * sizeof(struct record));
        has_records_of(from, count);
    }
    struct { long double value; int index; } pair = {value(rank, 2), rank};
    char *greatest = (char *)(own + 2);
    memcpy(own, &pair, sizeof pair);
    *greatest = (char)200;
    MPI_Win_fence(0, window);
    EACH(to, size) MPI_Accumulate(&pair, 1, MPI_LONG_DOUBLE_INT, to, starts[to], 1, MPI_LONG_DOUBLE_INT, MPI_MINLOC, window);
    EACH(to, size) MPI_Accumulate("a", 1, MPI_CHAR, to, starts[to] + 2 * sizeof *own, 1, MPI_CHAR, MPI_MAX, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    memcpy(&pair, own, sizeof pair);
    CHECK(pair.value == value(0, 2) && pair.index == 0 && *greatest == 'a');
    MPI_Win_free(&window);
}

static void windows(void) {
    static long double memory[3 * LONGEST];
    long double *allocated;
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    access_window(window, memory, 0);
    MPI_Win_allocate(sizeof memory, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    access_window(window, allocated, 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, memory, sizeof memory);
    access_window(window, memory, (MPI_Aint)memory);

    /* Those who load each other's stores must be alike. */
    MPI_Comm mates;
    int digits[] = {LDBL_MANT_DIG, -LDBL_MANT_DIG};
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &mates);
    MPI_Allreduce(MPI_IN_PLACE, digits, 2, MPI_INT, MPI_MAX, mates);
    CHECK(digits[0] == -digits[1]);
}

static void files(void) {
    MPI_File file;
    int next = (rank + 1) % size, count = 700, bytes = count * sizeof *out;
    fill(count);
    MPI_File_open(WORLD, "numbers", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    /* "native" is what the rank has in memory. */
    MPI_File_write_at_all(file, rank * bytes, out, count, MPI_LONG_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, rank * bytes, in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    has_values_of(rank, in, count);

    MPI_File_set_view(file, 0, MPI_LONG_DOUBLE, MPI_LONG_DOUBLE, "external32", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank * count, out, count, MPI_LONG_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    MPI_File_read_at(file, next * count, in, count, MPI_LONG_DOUBLE, MPI_STATUS_IGNORE);
    has_values_of(next, in, count);
    MPI_File_close(&file);
}

/* The second argument may name another build of this program. */
static void spawn_with(MPI_Info hints) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(words[2] ? words[2] : program, (char *[]){"spawn", NULL}, 2, hints, 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    int others;
    MPI_Comm_remote_size(other, &others);
    fill(700);
    MPI_Allreduce(out, in, 700, MPI_LONG_DOUBLE, MPI_SUM, other);
    EACH(i, 700) CHECK(in[i] == total(others, i));
    MPI_Comm_disconnect(&other);
}

static void spawn(void) { spawn_with(MPI_INFO_NULL); }

static void spawn_unlike(void) {
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "env", "RANKWIRE_HETEROGENEOUS=1");
    spawn_with(hints);
}

MAIN(MPI_THREAD_SINGLE, CASE(messages), CASE(collectives), CASE(sums), CASE(windows), CASE(files), CASE(spawn),
     CASE(spawn_unlike))
