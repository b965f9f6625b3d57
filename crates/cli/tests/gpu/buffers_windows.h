/* Windows over GPU memory, and GPU buffers at their origins. */

struct window {
    struct buffer memory;
    MPI_Win wins[SIDES];
    /* Where each rank's part starts, in bytes. */
    MPI_Aint starts[SIDES][MOST_RANKS];
};

static struct window open_window(int kind, int bytes, bool is_dynamic) {
    struct window window = {new_buffer(kind, bytes, 24)};
    ON_BOTH_SIDES {
        MPI_Aint start = 0;
        if (is_dynamic) {
            MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.wins[side]);
            MPI_Win_attach(window.wins[side], AT(window.memory), bytes);
            MPI_Get_address(AT(window.memory), &start);
        } else {
            MPI_Win_create(AT(window.memory), bytes, 1, MPI_INFO_NULL, WORLD, &window.wins[side]);
        }
        MPI_Allgather(&start, 1, MPI_AINT, window.starts[side], 1, MPI_AINT, WORLD);
    }
    return window;
}

static void close_window(struct window *window) {
    ON_BOTH_SIDES MPI_Win_free(&window->wins[side]);
    DROP(window->memory);
}

enum access { PUT, GET, ACCUMULATE, GET_ACCUMULATE, REPLACE, ACCESSES };

static void access_next(struct window *window, enum access access, bool locks, void *out, void *in, MPI_Datatype here,
                        MPI_Datatype there) {
    MPI_Win win = window->wins[side];
    MPI_Aint start = window->starts[side][NEXT];
    locks ? (MPI_Barrier(WORLD), MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win)) : MPI_Win_fence(0, win);
    if (access == PUT) MPI_Put(out, 1, here, NEXT, start, 1, there, win);
    if (access == GET) MPI_Get(in, 1, here, NEXT, start, 1, there, win);
    if (access == ACCUMULATE) MPI_Accumulate(out, 1, here, NEXT, start, 1, there, MPI_SUM, win);
    if (access == GET_ACCUMULATE) MPI_Get_accumulate(out, 1, here, in, 1, here, NEXT, start, 1, there, MPI_MAX, win);
    if (access == REPLACE) MPI_Accumulate(out, 1, here, NEXT, start, 1, there, MPI_REPLACE, win);
    locks ? (MPI_Win_unlock(NEXT, win), MPI_Barrier(WORLD)) : MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void windows(void) {
    for (int turn = 0; turn < 4 * MEMORY_KINDS; turn++) {
        int grains = turn % 2 ? 280 : 1, kind = turn / 4;
        struct window window = open_window(kind * rank, span(grains), turn / 2 % 2);
        struct buffer out = new_buffer(rank ? ON_DEVICE : kind, span(grains), 4);
        struct buffer in = new_buffer(rank ? ON_DEVICE : 2 * kind, span(grains), 12);
        for (int i = 0; i < 2 * ACCESSES; i++) {
            bool is_plain = (i + turn / 2) % 2;
            MPI_Datatype here = shaped(is_plain ? CONTIGUOUS : (turn + i) % SHAPES, grains);
            MPI_Datatype there = shaped(is_plain ? CONTIGUOUS : (turn / 2 + 3 * i) % SHAPES, grains);
            STEP("access %d of turn %d", i, turn);
            refill(out);
            ON_BOTH_SIDES access_next(&window, i / 2, (i + kind) % 2, AT(out), AT(in), here, there);
            VERIFY(window.memory), VERIFY(in);
            MPI_Type_free(&here), MPI_Type_free(&there);
        }
        close_window(&window), DROP(out), DROP(in);
    }
}

/* All ranks add to rank 0's first words at once, and each alone swaps a word of the next rank's. */
static void atomics(void) {
    enum { ROUNDS = 20, WORDS = 4, OWN = WORDS * 8 };
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        struct window window = open_window(kind, OWN + 8, kind % 2);
        struct buffer amounts = new_buffer(ON_DEVICE, WORDS * 8, 0), old = new_buffer(ON_DEVICE, 24, 0);
        STEP("a window of kind %d", kind);
        ON_BOTH_SIDES {
            MPI_Win win = window.wins[side];
            MPI_Aint first = window.starts[side][0], own = window.starts[side][NEXT] + OWN;
            uint64_t unused;
            MPI_Win_lock_all(0, win);
            for (int round = 0; round < ROUNDS; round++) {
                MPI_Accumulate(AT(amounts), WORDS, MPI_UINT64_T, 0, first, WORDS, MPI_UINT64_T, MPI_SUM, win);
                MPI_Fetch_and_op(AT(amounts), &unused, MPI_UINT64_T, 0, first + 8, MPI_SUM, win);
                MPI_Win_flush_local(0, win);
            }
            MPI_Fetch_and_op(NULL, AT(old), MPI_UINT64_T, NEXT, own, MPI_NO_OP, win);
            MPI_Win_flush(NEXT, win);
            /* The first swap finds what it expects, and the second does not. */
            for (int i = 1; i <= 2; i++)
                MPI_Compare_and_swap(AT(amounts) + 8 * i, AT(old), AT(old) + 8 * i, MPI_UINT64_T, NEXT, own, win);
            MPI_Win_unlock_all(win);
        }
        close_window(&window), DROP(amounts), DROP(old);
    }
}

/* Rank 0 makes no MPI call until rank 1's data, and then its flag, have arrived. */
static void idle_target(void) {
    enum { BYTES = 200 * KIB };
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        struct window window = open_window(ON_DEVICE, BYTES + 1, is_dynamic);
        struct buffer out = new_buffer(ON_DEVICE, BYTES, 0);
        ON_BOTH_SIDES {
            MPI_Win win = window.wins[side];
            enum memory_kind kind = side == ACTUAL ? ON_DEVICE : ON_HOST;
            char flag = 0;
            transfer(kind, AT(window.memory) + BYTES, &flag, 1);
            MPI_Barrier(WORLD);
            while (rank == 0 && !flag) usleep(500), transfer(kind, &flag, AT(window.memory) + BYTES, 1);
            if (rank == 0 && side == ACTUAL) VERIFY(window.memory);
            if (rank != 1) continue;
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
            MPI_Put(AT(out), BYTES, MPI_BYTE, 0, window.starts[side][0], BYTES, MPI_BYTE, win);
            MPI_Win_flush(0, win);
            MPI_Put("!", 1, MPI_BYTE, 0, window.starts[side][0] + BYTES, 1, MPI_BYTE, win);
            MPI_Win_unlock(0, win);
        }
        close_window(&window), DROP(out);
    }
}
