/* Windows. Every rank keeps a model of all ranks' parts, and compares its own part after each epoch. */

/* The first words of a part are counters. */
enum { TICKETS, GUARDED, COUNTERS, MAX_ACCESSES = 48, MAX_TICKETS = 12 };

static MPI_Errhandler window_handler;

struct window {
    MPI_Win win;
    int words;
    unsigned *base, *models[MAX_RANKS];
};

enum access_kind { PUT, GET, ACCUMULATE, REPLACE, FETCH_AND_ADD, ACCESS_KINDS };

/* One of this rank's own accesses. */
struct access {
    enum access_kind kind;
    int target, start;
    struct description there;
    struct buffer operand, result;
};

struct epoch {
    struct access accesses[MAX_ACCESSES];
    int count;
};

/* Applies an access to the model, and notes it if it is this rank's. */
static void plan_access(struct team *team, struct window *window, struct epoch *epoch, int origin,
                        struct access access, const struct layout *there) {
    int elements = elements_of(there), unit = sizeof(unsigned);
    uint64_t key = roll(&team->common);
    unsigned *model = window->models[access.target] + access.start;
    if (origin == team->rank) {
        access.there = describe(there);
        access.operand = new_buffer(random_layout(&team->own, unit, elements), 1);
        access.result = new_buffer(random_layout(&team->own, unit, elements), 1);
        provide(&access.operand, 0, key);
        for (int i = 0; i < elements && (access.kind == GET || access.kind == FETCH_AND_ADD); i++)
            ((unsigned *)access.result.model)[place_of(&access.result.layout, i)] = model[place_of(there, i)];
        epoch->accesses[epoch->count++] = access;
    }
    for (int i = 0; i < elements && access.kind != GET; i++) {
        unsigned *word = &model[place_of(there, i)];
        *word = value_of(key, i) + (access.kind == PUT || access.kind == REPLACE ? 0 : *word);
    }
}

/* Cuts the parts into stretches. Each gets one put, gets or sums from several ranks, or one rank's ordered updates. */
static void plan_epoch(struct team *team, struct window *window, struct epoch *epoch) {
    enum { MOST_PER_STRETCH = 4 };
    struct dice *dice = &team->common;
    int used[MAX_RANKS] = {0}, unit = sizeof(unsigned);
    for (int stretches = 1 + below(dice, MAX_ACCESSES / MOST_PER_STRETCH); stretches > 0; stretches--) {
        int target = below(dice, team->size), origin = below(dice, team->size), start = COUNTERS + used[target];
        struct layout there = random_layout(dice, unit, random_bytes(dice, team->scale) / unit);
        if (start + span_of(&there) > window->words)
            continue;
        used[target] += span_of(&there);
        enum access_kind kind = below(dice, ACCESS_KINDS);
        bool is_ordered = kind == REPLACE || kind == FETCH_AND_ADD;
        for (int left = kind == PUT ? 1 : 1 + below(dice, MOST_PER_STRETCH); left > 0; left--) {
            plan_access(team, window, epoch, origin, (struct access){kind, target, start}, &there);
            if (is_ordered)
                kind = ACCUMULATE + below(dice, ACCESS_KINDS - ACCUMULATE);
            else
                origin = below(dice, team->size);
        }
    }
}

static void issue(struct access *access, MPI_Win win) {
#define THERE access->target, access->start, access->there.count, access->there.type
    switch (access->kind) {
    case PUT: MPI_Put(ARGUMENTS(&access->operand), THERE, win); break;
    case GET: MPI_Get(ARGUMENTS(&access->result), THERE, win); break;
    case ACCUMULATE: MPI_Accumulate(ARGUMENTS(&access->operand), THERE, MPI_SUM, win); break;
    case REPLACE: MPI_Accumulate(ARGUMENTS(&access->operand), THERE, MPI_REPLACE, win); break;
    default: MPI_Get_accumulate(ARGUMENTS(&access->operand), ARGUMENTS(&access->result), THERE, MPI_SUM, win);
    }
#undef THERE
    forget(&access->there);
}

static void issue_all(struct epoch *epoch, MPI_Win win) {
    for (int i = 0; i < epoch->count; i++)
        issue(&epoch->accesses[i], win);
}

static void access_stretches(struct team *team, struct window *window) {
    MPI_Win win = window->win;
    MPI_Group all;
    struct epoch epoch = {.count = 0};
    plan_epoch(team, window, &epoch);
    switch (below(&team->common, 4)) {
    case 0:
        MPI_Win_fence(one_in(&team->common, 2) ? MPI_MODE_NOPRECEDE : 0, win);
        issue_all(&epoch, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        break;
    case 1:
        MPI_Win_get_group(win, &all);
        MPI_Win_post(all, 0, win);
        MPI_Win_start(all, 0, win);
        issue_all(&epoch, win);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
        MPI_Group_free(&all);
        break;
    case 2:
        MPI_Win_lock_all(0, win);
        issue_all(&epoch, win);
        if (one_in(&team->own, 2))
            MPI_Win_flush_local_all(win);
        MPI_Win_unlock_all(win);
        break;
    default:
        for (int i = 0; i < epoch.count;) {
            int target = epoch.accesses[i].target;
            MPI_Win_lock(one_in(&team->own, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win);
            while (i < epoch.count && epoch.accesses[i].target == target)
                issue(&epoch.accesses[i++], win);
            MPI_Win_unlock(target, win);
        }
    }
    for (struct access *access = epoch.accesses; access < epoch.accesses + epoch.count; access++) {
        verify("the operand of an access", &access->operand), verify("the result of an access", &access->result);
        free_buffer(&access->operand), free_buffer(&access->result);
    }
}

struct drawer {
    MPI_Win win;
    int target, count;
    unsigned *tickets;
};

static void *draw(void *argument) {
    struct drawer *drawer = argument;
    const unsigned one = 1;
    for (int i = 0; i < drawer->count; i++) {
        MPI_Fetch_and_op(&one, &drawer->tickets[i], MPI_UNSIGNED, drawer->target, TICKETS, MPI_SUM, drawer->win);
        MPI_Win_flush(drawer->target, drawer->win);
    }
    return NULL;
}

/* All ranks and threads draw from one counter, and each number must go to exactly one. */
static void draw_tickets(struct team *team, struct window *window) {
    int target = below(&team->common, team->size), each = 1 + below(&team->common, MAX_TICKETS);
    int threads = has_threads() ? 1 + below(&team->common, MAX_THREADS) : 1, total = team->size * threads * each;
    unsigned mine[MAX_THREADS * MAX_TICKETS], *all = zeroes(total, sizeof *all);
    bool *is_drawn = zeroes(total, sizeof *is_drawn);
    struct drawer drawers[MAX_THREADS];
    for (int i = 0; i < threads; i++)
        drawers[i] = (struct drawer){window->win, target, each, mine + i * each};
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    in_threads(draw, drawers, threads, sizeof *drawers);
    MPI_Win_unlock(target, window->win);
    MPI_Allgather(mine, threads * each, MPI_UNSIGNED, all, threads * each, MPI_UNSIGNED, team->comm);
    for (int i = 0; i < total; i++) {
        unsigned ticket = all[i] - window->models[target][TICKETS];
        CHECK(ticket < (unsigned)total && !is_drawn[ticket]);
        is_drawn[ticket] = true;
    }
    window->models[target][TICKETS] += total;
    free(all), free(is_drawn);
}

/* Only the lock keeps these increments from getting lost. */
static void increment_under_lock(struct team *team, struct window *window) {
    int target = below(&team->common, team->size), each = 1 + below(&team->common, 4);
    for (int i = 0; i < each; i++) {
        unsigned value;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
        MPI_Get(&value, 1, MPI_UNSIGNED, target, GUARDED, 1, MPI_UNSIGNED, window->win);
        MPI_Win_flush(target, window->win);
        value++;
        MPI_Put(&value, 1, MPI_UNSIGNED, target, GUARDED, 1, MPI_UNSIGNED, window->win);
        MPI_Win_unlock(target, window->win);
    }
    window->models[target][GUARDED] += team->size * each;
}

struct contender {
    struct window *window;
    int target;
    struct dice dice;
};

/* Makes a contender's updates, or else applies them to the model. They are sums, so their order does not matter.
   Most start at one of a few words, so that short, long and strided ones keep meeting. */
static void play_contender(struct contender contender, bool is_real) {
    enum { UPDATES = 16, REPEATS = 24, LONGEST = 3000, HOT_WORDS = 4 };
    struct dice *dice = &contender.dice;
    MPI_Win win = contender.window->win;
    int target = contender.target, words = contender.window->words - COUNTERS;
    unsigned *amounts = zeroes(LONGEST, sizeof *amounts), *old = zeroes(LONGEST, sizeof *old);
    for (int left = UPDATES; left > 0; left--) {
        enum { LONG_SUM, FETCHED_SUM, SINGLE_SUM, SWAPPED_SUM, WAYS } way = below(dice, WAYS);
        int start = below(dice, words > HOT_WORDS && !one_in(dice, 4) ? HOT_WORDS : words), stride = 1 + below(dice, 2);
        int most = (words - start + stride - 1) / stride, at = COUNTERS + start, times = 1 + below(dice, REPEATS);
        int count = way >= SINGLE_SUM ? 1 : 1 + below(dice, most < LONGEST ? most : LONGEST);
        unsigned amount = roll(dice);
        for (int i = 0; i < count; i++) {
            amounts[i] = amount + i;
            if (!is_real)
                contender.window->models[target][at + i * stride] += times * amounts[i];
        }
        if (!is_real)
            continue;
        MPI_Datatype there;
        MPI_Type_vector(count, 1, stride, MPI_UNSIGNED, &there);
        MPI_Type_commit(&there);
        while (times > 0) {
            unsigned expected = *old, sum = expected + amount;
            if (way == LONG_SUM)
                MPI_Accumulate(amounts, count, MPI_UNSIGNED, target, at, 1, there, MPI_SUM, win);
            else if (way == FETCHED_SUM)
                MPI_Get_accumulate(amounts, count, MPI_UNSIGNED, old, count, MPI_UNSIGNED, target, at, 1, there, MPI_SUM,
                                   win);
            else if (way == SINGLE_SUM)
                MPI_Fetch_and_op(amounts, old, MPI_UNSIGNED, target, at, MPI_SUM, win);
            else
                MPI_Compare_and_swap(&sum, &expected, old, MPI_UNSIGNED, target, at, win);
            MPI_Win_flush_local(target, win);
            times -= way != SWAPPED_SUM || *old == expected;
        }
        MPI_Type_free(&there);
    }
    free(amounts), free(old);
}

static void *contend(void *contender) { return play_contender(*(struct contender *)contender, true), NULL; }

/* All ranks and threads update the same words at once, in every atomic way. */
static void contend_for_words(struct team *team, struct window *window) {
    int target = below(&team->common, team->size), threads = has_threads() ? 1 + below(&team->common, 2) : 1;
    struct contender ours[MAX_THREADS];
    for (int rank = 0; rank < team->size; rank++)
        for (int i = 0; i < threads; i++) {
            struct contender contender = {window, target, {roll(&team->common)}};
            play_contender(contender, false);
            if (rank == team->rank)
                ours[i] = contender;
        }
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    MPI_Barrier(team->comm);
    in_threads(contend, ours, threads, sizeof *ours);
    MPI_Win_unlock(target, window->win);
}

enum flavour { CREATED, ALLOCATED, SHARED, FLAVOURS };

static void use_window(struct team *team, enum flavour flavour, int epochs) {
    struct window window = {.words = COUNTERS + (1 << team->scale) / 2 + below(&team->common, 100)};
    int unit = sizeof(unsigned), bytes = window.words * unit, me = team->rank;
    for (int rank = 0; rank < team->size; rank++) {
        struct layout whole = plain_layout(unit, window.words);
        window.models[rank] = zeroes(window.words, unit);
        paint(&whole, (unsigned char *)window.models[rank], 0, window.words, roll(&team->common));
    }
    enum memory_kind kind = flavour == CREATED ? random_kind() : ON_HOST;
    if (flavour == CREATED)
        MPI_Win_create(window.base = allocate(kind, bytes), bytes, unit, MPI_INFO_NULL, team->comm, &window.win);
    else
        (flavour == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(bytes, unit, MPI_INFO_NULL, team->comm,
                                                                         &window.base, &window.win);
    MPI_Win_set_errhandler(window.win, window_handler);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window.win);
    transfer(kind, window.base, window.models[me], bytes);
    MPI_Win_unlock(me, window.win);
    for (; epochs > 0; epochs--) {
        MPI_Barrier(team->comm);
        switch (below(&team->common, 7)) {
        case 0: draw_tickets(team, &window); break;
        case 1: increment_under_lock(team, &window); break;
        case 2: contend_for_words(team, &window); break;
        default: access_stretches(team, &window);
        }
        MPI_Barrier(team->comm);
        /* In a shared window, a rank reads its neighbour's part instead. */
        int owner = flavour == SHARED ? (me + 1) % team->size : me, their_unit;
        unsigned *part = window.base;
        MPI_Aint their_bytes;
        if (flavour == SHARED)
            MPI_Win_shared_query(window.win, owner, &their_bytes, &their_unit, &part);
        MPI_Win_lock(MPI_LOCK_SHARED, owner, 0, window.win);
        compare("a window", kind, part, window.models[owner], bytes);
        MPI_Win_unlock(owner, window.win);
        tallies[EPOCHS]++;
    }
    MPI_Win_free(&window.win);
    if (flavour == CREATED)
        release(kind, window.base);
    for (int rank = 0; rank < team->size; rank++)
        free(window.models[rank]);
}

static void windows(struct team *team) {
    enum flavour flavour = below(&team->common, FLAVOURS);
    int epochs = 1 + below(&team->common, 5), scale = team->scale > 17 ? 17 : team->scale;
    MPI_Comm comm = team->comm;
    if (flavour == SHARED)
        MPI_Comm_split_type(team->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    /* It has dice of its own, since the cliques decide its size. */
    struct team users = team_of(comm, roll(&team->common), scale);
    use_window(&users, flavour, epochs);
    if (flavour == SHARED)
        MPI_Comm_free(&comm);
}
