/* Data movement and epochs, on the kind of window that FLAVOR names. */
#include <pthread.h>
#include <stddef.h>

#include "window.h"

enum mode { FENCE, GROUPS, GROUPS_TESTED, EXCLUSIVE, SHARED, ALL, ALL_UNCHECKED, MODES };

/* Opens an epoch in which each rank accesses the next. */
static void begin(enum mode mode) {
    MPI_Barrier(WORLD);
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (mode <= GROUPS_TESTED) {
        MPI_Group origins = group_of(PREVIOUS), targets = group_of(NEXT);
        MPI_Win_post(origins, 0, win);
        MPI_Win_start(targets, 0, win);
        MPI_Group_free(&origins);
        MPI_Group_free(&targets);
    } else if (mode <= SHARED) {
        MPI_Win_lock(mode == SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
    } else {
        MPI_Win_lock_all(mode == ALL ? 0 : MPI_MODE_NOCHECK, win);
    }
}

static void end(enum mode mode) {
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (mode <= GROUPS_TESTED) {
        MPI_Win_complete(win);
        if (mode == GROUPS) MPI_Win_wait(win);
        for (int ended = mode == GROUPS; !ended;) MPI_Win_test(win, &ended);
    } else {
        mode <= SHARED ? MPI_Win_unlock(NEXT, win) : MPI_Win_unlock_all(win);
        MPI_Barrier(WORLD);
    }
}

/* The groups of one epoch are not those of the last. */
static void changing_groups(void) {
    int *own = open_window(sizeof(int));
    for (int round = 0; round < 6; round++) {
        int to = round / 2 % 2 ? PREVIOUS : NEXT, from = NEXT + PREVIOUS - to, value = 10 * round + rank;
        MPI_Group origins = group_of(from), targets = group_of(to);
        MPI_Win_post(origins, 0, win);
        MPI_Win_start(targets, 0, win);
        MPI_Put(&value, 1, MPI_INT, to, starts[to], 1, MPI_INT, win);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
        CHECK(*own == 10 * round + from);
        MPI_Group_free(&origins);
        MPI_Group_free(&targets);
    }
    close_window();
}

static void epochs(void) {
    enum { MOST = 40000 };
    static int data[MOST], got[MOST];
    int *own = open_window(sizeof data + rank); /* unlike sizes */
    for (enum mode mode = 0; mode < MODES; mode++) {
        for (int count = 0; count <= MOST; count = 33 * count + 1) {
            for (int i = 0; i < count; i++) data[i] = i + mode + rank;
            begin(mode);
            MPI_Put(data, count, MPI_INT, NEXT, starts[NEXT], count, MPI_INT, win);
            MPI_Put(data, count, MPI_INT, MPI_PROC_NULL, -1, count, MPI_INT, win);
            end(mode);
            for (int i = 0; i < count; i++) CHECK(own[i] == i + mode + PREVIOUS);
            begin(mode);
            MPI_Accumulate_c(data, count, MPI_INT, NEXT, starts[NEXT], count, MPI_INT, MPI_SUM, win);
            end(mode);
            begin(mode);
            MPI_Get_c(got, count, MPI_INT, NEXT, starts[NEXT], count, MPI_INT, win);
            end(mode);
            for (int i = 0; i < count; i++) CHECK(got[i] == 2 * data[i]);
        }
    }
    close_window();
}

/* Origin, target and result each have holes of their own, and the target's follow no pattern. */
static void datatypes(void) {
    enum { COUNT = 20000 };
    static double data[2 * COUNT], got[3 * COUNT];
    static int places[COUNT];
    MPI_Datatype origin, target, result;
    for (int i = 0; i < COUNT; i++) places[i] = 4 * (COUNT - 1 - i) + i * i % 7 % 3, data[2 * i] = i;
    MPI_Type_vector(COUNT, 1, 2, MPI_DOUBLE, &origin);
    MPI_Type_create_indexed_block(COUNT, 1, places, MPI_DOUBLE, &target);
    MPI_Type_vector(COUNT, 1, 3, MPI_DOUBLE, &result);
    MPI_Type_commit(&origin), MPI_Type_commit(&target), MPI_Type_commit(&result);
    double *own = open_window(4 * COUNT * sizeof *own), sum = 0;
    begin(EXCLUSIVE);
    MPI_Put(data, 1, origin, NEXT, starts[NEXT], 1, target, win);
    MPI_Win_flush(NEXT, win);
    MPI_Accumulate(data, 1, origin, NEXT, starts[NEXT], 1, target, MPI_SUM, win);
    MPI_Get_accumulate(data, 1, origin, got, 1, result, NEXT, starts[NEXT], 1, target, MPI_SUM, win);
    MPI_Win_flush_all(win);
    for (int i = 0; i < COUNT; i++) CHECK(got[3 * i] == 2 * i && got[3 * i + 1] == 0);
    MPI_Get(got, 1, result, NEXT, starts[NEXT], 1, target, win);
    MPI_Type_free(&origin), MPI_Type_free(&target), MPI_Type_free(&result);
    end(EXCLUSIVE);
    for (int i = 0; i < COUNT; i++) CHECK(got[3 * i] == 3 * i && own[places[i]] == 3 * i);
    for (int i = 0; i < 4 * COUNT; i++) sum += own[i];
    CHECK(sum == 3.0 * COUNT * (COUNT - 1) / 2);
    close_window();
}

static void padded_pairs(void) {
    enum { COUNT = 7000 };
    static struct { short value; int index; } data[COUNT], got[COUNT], *own;
    own = open_window(sizeof data);
    for (int i = 0; i < COUNT; i++) data[i].value = 1 + (i % size == rank), data[i].index = rank;
    MPI_Win_fence(0, win);
    MPI_Accumulate(data, COUNT, MPI_SHORT_INT, 0, starts[0], COUNT, MPI_SHORT_INT, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(NULL, -1, MPI_DATATYPE_NULL, got, COUNT, MPI_SHORT_INT, 0, starts[0], COUNT,
                       MPI_SHORT_INT, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < COUNT; i++) CHECK(got[i].value == 2 && got[i].index == i % size);
    CHECK(own[0].value == (rank ? 0 : 2));
    close_window();
}

/* Far more operations than a target holds at a time, which must also keep their order. */
static void requests(void) {
    enum { COUNT = 2000 };
    static long values[COUNT], got[COUNT];
    static MPI_Request started[COUNT];
    open_window(sizeof(long));
    begin(ALL);
    for (int i = 0; i < COUNT; i++) {
        values[i] = i + 1;
        MPI_Rget_accumulate(&values[i], 1, MPI_LONG, &got[i], 1, MPI_LONG, NEXT, starts[NEXT], 1, MPI_LONG,
                            MPI_REPLACE, win, &started[i]);
    }
    MPI_Waitall(COUNT, started, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++) CHECK(got[i] == i);
    MPI_Rput(&values[4], 1, MPI_LONG, NEXT, starts[NEXT], 1, MPI_LONG, win, &started[0]);
    MPI_Win_flush(NEXT, win);
    MPI_Raccumulate(&values[2], 1, MPI_LONG, NEXT, starts[NEXT], 1, MPI_LONG, MPI_PROD, win, &started[1]);
    MPI_Win_flush(NEXT, win);
    MPI_Rget(got, 1, MPI_LONG, NEXT, starts[NEXT], 1, MPI_LONG, win, &started[2]);
    MPI_Rget(got, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win, &started[3]);
    MPI_Waitall(4, started, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 15);
    end(ALL);
    close_window();
}

enum { ROUNDS = 500, THREADS = 3, WIDTH = 6 };
struct counters {
    int ints[WIDTH];
    double real;
    long double wide;
    char line, out_of_line[sizeof(long)];
};
#define AT(field) (starts[0] + offsetof(struct counters, field))

/* Adds 3 to ints[1] and 1 to everything else in each round, in every way there is. */
static void *contend(void *unused) {
    int ones[WIDTH] = {1, 1, 1, 1, 1, 1}, seen, last = -1;
    double real = 1, old_real;
    long double wide = 1, old_wide;
    long one = 1, old;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(ones, WIDTH, MPI_INT, 0, AT(ints), WIDTH, MPI_INT, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &seen, MPI_INT, 0, AT(ints[1]), MPI_SUM, win);
        MPI_Fetch_and_op(&real, &old_real, MPI_DOUBLE, 0, AT(real), MPI_SUM, win);
        MPI_Fetch_and_op(&wide, &old_wide, MPI_LONG_DOUBLE, 0, AT(wide), MPI_SUM, win);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, AT(out_of_line), MPI_SUM, win);
        MPI_Win_flush_local(0, win);
        CHECK(seen > last);
        do {
            int more = (last = seen) + 1;
            MPI_Compare_and_swap(&more, &last, &seen, MPI_INT, 0, AT(ints[1]), win);
            MPI_Win_flush(0, win);
        } while (seen != last);
    }
    return NULL;
}

static void atomics(void) {
    struct counters *own = open_window(sizeof *own);
    pthread_t threads[THREADS];
    long total = size * THREADS * ROUNDS;
    begin(ALL);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, contend, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    end(ALL);
    if (rank == 0) {
        for (int i = 0; i < WIDTH; i++) CHECK(own->ints[i] == (i == 1 ? 3 : 1) * total);
        CHECK(own->real == total && own->wide == total && !memcmp(own->out_of_line, &total, sizeof total));
    }
    close_window();
}

/* Single updates reach ever further into an array while others add to all of it. */
static void mixed_updates(void) {
    enum { COUNT = 6000, WINDOWS = 20, STEPS = 100 };
    static long ones[COUNT], old;
    for (int i = 0; i < COUNT; i++) ones[i] = 1;
    for (int round = 0; round < WINDOWS; round++) {
        long *own = open_window(sizeof ones), stride = COUNT / STEPS;
        begin(ALL);
        for (int step = 0; step < STEPS; step++) {
            if (rank % 2) MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, starts[0] + step * stride * 8, MPI_SUM, win);
            MPI_Accumulate(ones, COUNT, MPI_LONG, 0, starts[0], COUNT, MPI_LONG, MPI_SUM, win);
            MPI_Win_flush_local(0, win);
        }
        end(ALL);
        for (int i = 0; rank == 0 && i < COUNT; i++) CHECK(own[i] == size * STEPS + (i % stride ? 0 : size / 2));
        close_window();
    }
}

/* Each rank adds ones to elements of a type in its own way, from an odd address on and across two blocks of the lock. */
static void update_in_every_way(MPI_Datatype type, const void *one, int unit, MPI_Aint first) {
    enum { COUNT = 1200, STEPS = 1500, WAYS = 5, BLOCK = 16384 };
    static char ones[COUNT * 16], old[COUNT * 16], sums[COUNT * 16];
    static int added[COUNT];
    MPI_Datatype alternate;
    MPI_Type_vector(COUNT / 2, 1, 2, type, &alternate);
    MPI_Type_commit(&alternate);
    for (int i = 0; i < COUNT; i++) memcpy(ones + i * unit, one, unit), added[i] = 0;
    first += BLOCK - 4096;
    char *own = open_window(first + COUNT * unit);
    /* It lies across the first block's end, unless the elements are aligned. */
    int hot = (BLOCK - 1 - first) / unit;
    begin(ALL);
    for (int step = 0; step < STEPS; step++) {
        int way = (rank + step / 100) % WAYS, start = way < 2 ? (rank + step) % 3 : way == 2 ? step % 2 : hot;
        int count = way < 2 ? COUNT - start : way == 2 ? COUNT / 2 : 1, times = count == 1 ? 40 : 1;
        MPI_Aint at = starts[0] + first + start * unit;
        for (int time = 0; time < times; time++) {
            if (way == 0 || way == 3) MPI_Accumulate(ones, count, type, 0, at, count, type, MPI_SUM, win);
            if (way == 1) MPI_Get_accumulate(ones, count, type, old, count, type, 0, at, count, type, MPI_SUM, win);
            if (way == 2) MPI_Accumulate(ones, count, type, 0, at, 1, alternate, MPI_SUM, win);
            if (way == 4) MPI_Fetch_and_op(ones, old, type, 0, at, MPI_SUM, win);
            MPI_Win_flush_local(0, win);
        }
        for (int i = 0; i < count; i++) added[start + i * (way == 2 ? 2 : 1)] += times;
    }
    end(ALL);
    MPI_Allreduce(MPI_IN_PLACE, added, COUNT, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++) {
        if (type == MPI_LONG) memcpy(sums + i * unit, &(long){added[i]}, unit);
        if (type == MPI_SHORT) memcpy(sums + i * unit, &(unsigned short){added[i]}, unit);
        if (type == MPI_DOUBLE) memcpy(sums + i * unit, &(double){added[i]}, unit);
        if (type == MPI_C_DOUBLE_COMPLEX) memcpy(sums + i * unit, (double[]){added[i], 0}, unit);
    }
    CHECK(rank != 0 || !memcmp(own + first, sums, COUNT * unit));
    MPI_Type_free(&alternate);
    close_window();
}

static void every_mix(void) {
    for (MPI_Aint first = 2048; first <= 2049; first++) {
        update_in_every_way(MPI_LONG, &(long){1}, sizeof(long), first);
        update_in_every_way(MPI_SHORT, &(short){1}, sizeof(short), first);
        update_in_every_way(MPI_DOUBLE, &(double){1}, sizeof(double), first);
        update_in_every_way(MPI_C_DOUBLE_COMPLEX, (double[]){1, 0}, 2 * sizeof(double), first);
    }
}

/* The polling ranks hand on from one epoch to the next, so that one of them holds rank 0's lock at all times
   unless they wait for the writer. */
static void overlapping_pollers(void) {
    long flag = 0, one = 1;
    int other = 3 - rank;
    open_window(sizeof flag);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&one, 1, MPI_LONG, 0, starts[0], 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
    }
    for (int round = 0; rank > 0 && !flag; round++) {
        MPI_Win_lock_all(0, win);
        MPI_Get(&flag, 1, MPI_LONG, 0, starts[0], 1, MPI_LONG, win);
        MPI_Win_flush(0, win);
        if (rank == 1 && round == 3) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        int has_news = 0;
        while (MPI_Iprobe(other, 0, WORLD, &has_news, MPI_STATUS_IGNORE), has_news)
            MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
        for (double start = MPI_Wtime(); !has_news && MPI_Wtime() < start + 0.1;)
            MPI_Iprobe(other, 0, WORLD, &has_news, MPI_STATUS_IGNORE);
        MPI_Win_unlock_all(win);
        CHECK(round < 2000);
    }
    close_window();
}

/* Writers keep two numbers equal, one at a time, and readers never see them differ. */
static void locks(void) {
    long pair[2], rounds = 200;
    open_window(sizeof pair);
    for (int round = 0; round < rounds; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(pair, 2, MPI_LONG, 0, starts[0], 2, MPI_LONG, win);
        for (int i = 0; i < 2; i++) {
            MPI_Win_flush(0, win);
            pair[i]++;
            MPI_Put(&pair[i], 1, MPI_LONG, 0, starts[0] + i * sizeof(long), 1, MPI_LONG, win);
        }
        MPI_Win_unlock(0, win);
        /* Polling under the lock must not starve the ranks that are still writing. */
        do {
            round % 2 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win) : MPI_Win_lock_all(0, win);
            MPI_Get(pair, 2, MPI_LONG, 0, starts[0], 2, MPI_LONG, win);
            round % 2 ? MPI_Win_unlock(0, win) : MPI_Win_unlock_all(win);
            CHECK(pair[0] == pair[1]);
        } while (round == rounds - 1 && pair[0] != size * rounds);
    }
    close_window();
}

/* Rank 0 waits for the others' epochs by watching its own memory. */
static void watch(int calls_mpi) {
    volatile int *own = open_window(sizeof *own);
    int one = 1, old;
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        while (*own < size - 1)
            if (calls_mpi) MPI_Win_sync(win);
        MPI_Win_unlock(0, win);
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, starts[0], MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    close_window();
}

static void target_polls(void) {
    watch(1);
}

static void target_computes(void) {
    watch(0);
}

/* Money moves between two accounts, whose locks all take in one order, but use and release in the other. */
static void ordered_locks(void) {
    open_window(sizeof(long));
    for (int turn = 0; turn < 300; turn++) {
        long balances[2];
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        for (int i = 0; i < 2; i++) {
            int account = (i + rank) % 2;
            MPI_Get(&balances[account], 1, MPI_LONG, account, starts[account], 1, MPI_LONG, win);
            MPI_Win_flush(account, win);
        }
        CHECK(balances[0] + balances[1] == 0);
        balances[0]++, balances[1]--;
        for (int i = 0; i < 2; i++) {
            int account = (i + turn) % 2;
            MPI_Put(&balances[account], 1, MPI_LONG, account, starts[account], 1, MPI_LONG, win);
            MPI_Win_unlock(account, win);
        }
    }
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || *(long *)memory == 300 * size);
    close_window();
}

MAIN(MPI_THREAD_MULTIPLE, CASE(ordered_locks), CASE(epochs), CASE(changing_groups), CASE(datatypes),
     CASE(padded_pairs), CASE(requests), CASE(atomics),
     CASE(mixed_updates), CASE(every_mix), CASE(overlapping_pollers), CASE(locks), CASE(target_polls),
     CASE(target_computes))
