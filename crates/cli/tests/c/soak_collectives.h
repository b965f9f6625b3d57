/* Collectives in their three forms, several at a time and with messages between them. */

struct collective {
    enum { BLOCKING, NONBLOCKING, PERSISTENT } form;
    const char *name;
    struct buffer in, out;
    MPI_Request request;
    /* Those of a call with blocks of different lengths, which must live until it completes. */
    int counts[2][MAX_RANKS], starts[2][MAX_RANKS];
};

#define CALL(call, Name, Iname, ...)                                                     \
    ((call)->name = "MPI_" #Name,                                                        \
     (call)->form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                             \
     : (call)->form == NONBLOCKING ? MPI_##Iname(__VA_ARGS__, &(call)->request)          \
                                   : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &(call)->request))

/* The key of what one rank has for another. */
static uint64_t pair_key(uint64_t key, int from, int to) { return derive(key, from * MAX_RANKS + to); }

static int random_block_bytes(struct team *team) {
    return random_bytes(&team->common, one_in(&team->common, 3) ? 5 : team->scale > 18 ? 18 : team->scale);
}

static void move_blocks(struct team *team, struct collective *call) {
    enum { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, KINDS } kind = below(&team->common, KINDS);
    int unit = random_unit(&team->common), elements = random_block_bytes(team) / unit;
    int root = below(&team->common, team->size), me = team->rank, size = team->size;
    bool in_place = one_in(&team->common, 3);
    uint64_t key = roll(&team->common);
    struct buffer *in = &call->in, *out = &call->out;
    *in = new_buffer(random_layout(&team->own, unit, elements), kind == SCATTER || kind == ALLTOALL ? size : 1);
    *out = new_buffer(random_layout(&team->own, unit, elements), kind == BCAST || kind == SCATTER ? 1 : size);
    switch (kind) {
    case BCAST:
        me == root ? provide(out, 0, key) : expect(out, 0, elements, key);
        CALL(call, Bcast, Ibcast, ARGUMENTS(out), root, team->comm);
        break;
    case SCATTER:
        for (int to = 0; to < size && me == root; to++)
            provide(in, to, derive(key, to));
        expect(out, 0, elements, derive(key, me));
        CALL(call, Scatter, Iscatter, ARGUMENTS(in), ARGUMENTS(out), root, team->comm);
        break;
    case ALLTOALL:
        for (int peer = 0; peer < size; peer++) {
            provide(in_place ? out : in, peer, pair_key(key, me, peer));
            expect(out, peer, elements, pair_key(key, peer, me));
        }
        CALL(call, Alltoall, Ialltoall, in_place ? MPI_IN_PLACE : in->actual, in->as.count, in->as.type,
             ARGUMENTS(out), team->comm);
        break;
    default: {
        bool receives = kind == ALLGATHER || me == root;
        void *source = in_place && receives ? MPI_IN_PLACE : in->actual;
        source == MPI_IN_PLACE ? provide(out, me, derive(key, me)) : provide(in, 0, derive(key, me));
        for (int from = 0; from < size && receives; from++)
            expect(out, from, elements, derive(key, from));
        if (kind == GATHER)
            CALL(call, Gather, Igather, source, in->as.count, in->as.type, ARGUMENTS(out), root, team->comm);
        else
            CALL(call, Allgather, Iallgather, source, in->as.count, in->as.type, ARGUMENTS(out), team->comm);
    }
    }
}

static void move_uneven_blocks(struct team *team, struct collective *call) {
    int unit = random_unit(&team->common), room = random_block_bytes(team) / unit, me = team->rank;
    bool is_gather = one_in(&team->common, 2);
    uint64_t key = roll(&team->common);
    struct buffer *in = &call->in, *out = &call->out;
    *in = new_buffer(plain_layout(unit, room), team->size);
    *out = new_buffer(plain_layout(unit, room), team->size);
    for (int peer = 0; peer < team->size; peer++) {
        uint64_t sent = pair_key(key, me, is_gather ? 0 : peer), received = pair_key(key, peer, is_gather ? 0 : me);
        int block = team->size - 1 - peer;
        call->counts[0][peer] = sent % (room + 1), call->starts[0][peer] = peer * room;
        call->counts[1][peer] = received % (room + 1), call->starts[1][peer] = block * room;
        provide(in, peer, sent);
        expect(out, block, call->counts[1][peer], received);
    }
    MPI_Datatype type = basic_type(unit);
    if (is_gather)
        CALL(call, Allgatherv, Iallgatherv, in->actual, call->counts[0][0], type, out->actual, call->counts[1],
             call->starts[1], type, team->comm);
    else
        CALL(call, Alltoallv, Ialltoallv, in->actual, call->counts[0], call->starts[0], type, out->actual,
             call->counts[1], call->starts[1], type, team->comm);
}

/* An operation that does not commute: the halves of a word are the a and b of x -> ax + b, with a made odd. */
static MPI_Op composition;

static unsigned compose(unsigned first, unsigned second) {
    unsigned factor = second >> 16 | 1;
    return (first >> 16 | 1) * factor << 16 | ((first * factor + second) & 0xffff);
}

static void compose_all(void *firsts, void *seconds, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        ((unsigned *)seconds)[i] = compose(((unsigned *)firsts)[i], ((unsigned *)seconds)[i]);
}

static unsigned combine(MPI_Op op, unsigned first, unsigned second) {
    if (op == MPI_MAX)
        return first > second ? first : second;
    return op == MPI_SUM ? first + second : op == MPI_BXOR ? first ^ second : compose(first, second);
}

/* Expects the reduction over the first `ranks` ranks of their elements from `first` on. */
static void expect_reduction(struct buffer *out, MPI_Op op, uint64_t key, int ranks, int first, int elements) {
    unsigned *model = (unsigned *)out->model;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t operand = derive(key, rank);
        for (int i = 0; i < elements; i++)
            model[i] = rank ? combine(op, model[i], value_of(operand, first + i)) : value_of(operand, first + i);
    }
}

static void reduce(struct team *team, struct collective *call) {
    enum { REDUCE, SCAN, EXSCAN, REDUCE_SCATTER, ALLREDUCE, KINDS } kind = below(&team->common, KINDS + 2);
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_MAX, MPI_BXOR, composition}[below(&team->common, 4)];
    int unit = sizeof(unsigned), count = random_block_bytes(team) / unit, me = team->rank, size = team->size;
    int root = below(&team->common, size);
    bool in_place = one_in(&team->common, 3) && kind != EXSCAN && kind != REDUCE_SCATTER;
    in_place &= kind != REDUCE || me == root;
    uint64_t key = roll(&team->common);
    struct buffer *in = &call->in, *out = &call->out;
    *in = new_buffer(plain_layout(unit, kind == REDUCE_SCATTER ? size * count : count), 1);
    *out = new_buffer(plain_layout(unit, count), 1);
    provide(in_place ? out : in, 0, derive(key, me));
    void *source = in_place ? MPI_IN_PLACE : in->actual;
    switch (kind) {
    case REDUCE:
        expect_reduction(out, op, key, me == root ? size : 0, 0, count);
        CALL(call, Reduce, Ireduce, source, ARGUMENTS(out), op, root, team->comm);
        break;
    case SCAN:
        expect_reduction(out, op, key, me + 1, 0, count);
        CALL(call, Scan, Iscan, source, ARGUMENTS(out), op, team->comm);
        break;
    case EXSCAN:
        expect_reduction(out, op, key, me, 0, count);
        /* The first rank's result is undefined. */
        out->bytes = me == 0 ? 0 : out->bytes;
        CALL(call, Exscan, Iexscan, source, ARGUMENTS(out), op, team->comm);
        break;
    case REDUCE_SCATTER:
        expect_reduction(out, op, key, size, me * count, count);
        CALL(call, Reduce_scatter_block, Ireduce_scatter_block, source, ARGUMENTS(out), op, team->comm);
        break;
    default:
        expect_reduction(out, op, key, size, 0, count);
        CALL(call, Allreduce, Iallreduce, source, ARGUMENTS(out), op, team->comm);
    }
}

static void barrier(struct team *team, struct collective *call) {
    call->in = new_buffer(plain_layout(1, 0), 1), call->out = new_buffer(plain_layout(1, 0), 1);
    CALL(call, Barrier, Ibarrier, team->comm);
}

static void finish_collective(struct team *team, struct collective *call) {
    if (call->form != BLOCKING)
        complete(&team->own, &call->request, MPI_STATUS_IGNORE);
    if (call->form == PERSISTENT)
        MPI_Request_free(&call->request);
    verify(call->name, &call->in), verify(call->name, &call->out);
    free_buffer(&call->in), free_buffer(&call->out);
    tallies[COLLECTIVES]++;
}

static void collectives(struct team *team) {
    void (*const starters[])(struct team *, struct collective *) = {
        move_blocks, move_blocks, move_blocks, move_uneven_blocks, reduce, reduce, reduce, barrier};
    struct dice *dice = &team->common;
    /* A long run of blocking calls earns the communicator its flags in shared memory. */
    int count = 1 + below(dice, team->scale > 14 ? 4 : 24), pending = 0;
    bool all_block = one_in(dice, 3);
    struct collective *calls = zeroes(count, sizeof *calls);
    for (int i = 0; i < count; i++) {
        struct collective *call = &calls[pending];
        call->form = all_block ? BLOCKING : below(dice, 3);
        starters[below(dice, sizeof starters / sizeof *starters)](team, call);
        if (call->form == PERSISTENT)
            MPI_Start(&call->request);
        call->form == BLOCKING ? finish_collective(team, call) : (void)pending++;
        if (one_in(dice, 16))
            exchange(team);
    }
    for (int first = below(&team->own, count), i = 0; i < pending; i++)
        finish_collective(team, &calls[(first + i) % pending]);
    free(calls);
}
