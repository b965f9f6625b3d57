/* Random lengths and datatypes, and buffers that know what they must hold. */

enum { UNTOUCHED = 0xa5 };

/* Limits and chunk sizes are powers of two, or those less a header, so most lengths lie near one. */
static int random_bytes(struct dice *dice, int scale) {
    int power = 1 << (one_in(dice, 2) ? below(dice, scale + 1) : scale - below(dice, 4));
    switch (below(dice, 4)) {
    case 0: return below(dice, power + 1);
    case 1: return power > 80 ? power - below(dice, 80) : power;
    default: return power - 1 + below(dice, 3);
    }
}

static int random_unit(struct dice *dice) { return one_in(dice, 2) ? 1 : sizeof(unsigned); }

static MPI_Datatype basic_type(int unit) { return unit == 1 ? MPI_UNSIGNED_CHAR : MPI_UNSIGNED; }

enum shape { PLAIN, SPACED, VECTOR, SUBARRAY, BACKWARDS, INDEXED, ROTATED, SHAPES };

/* Where elements of `unit` bytes lie: in runs of equal length, whose starts are `stride` elements apart. */
struct layout {
    enum shape shape;
    int unit, runs, run_length, stride;
};

static int elements_of(const struct layout *layout) { return layout->runs * layout->run_length; }

/* In elements, with the holes. */
static int span_of(const struct layout *layout) { return layout->runs * layout->stride; }

static int start_of_run(const struct layout *layout, int run) {
    switch (layout->shape) {
    case BACKWARDS:
    case INDEXED: return (layout->runs - 1 - run) * layout->stride;
    case ROTATED: return (run + layout->runs / 2) % layout->runs * layout->stride;
    default: return run * layout->stride;
    }
}

static int place_of(const struct layout *layout, int element) {
    return start_of_run(layout, element / layout->run_length) + element % layout->run_length;
}

static struct layout plain_layout(int unit, int elements) {
    return (struct layout){PLAIN, unit, 1, elements, elements};
}

static struct layout random_layout(struct dice *dice, int unit, int elements) {
    if (elements == 0 || one_in(dice, 2))
        return plain_layout(unit, elements);
    int run_length = 1 + below(dice, one_in(dice, 2) ? 8 : 600), gap = below(dice, 3);
    while (elements % run_length)
        run_length--;
    return (struct layout){1 + below(dice, SHAPES - 1), unit, elements / run_length, run_length, run_length + gap};
}

/* The count and datatype that say the same as a layout. Together their extent is its span. */
struct description {
    int count;
    MPI_Datatype type;
    bool is_derived;
};

static MPI_Datatype unsized_type(const struct layout *layout) {
    int runs = layout->runs, length = layout->run_length, stride = layout->stride;
    MPI_Aint first_byte = (MPI_Aint)start_of_run(layout, 0) * layout->unit;
    MPI_Datatype basic = basic_type(layout->unit), type, parts[2];
    switch (layout->shape) {
    case SPACED: MPI_Type_contiguous(length, basic, &type); break;
    case VECTOR: MPI_Type_vector(runs, length, stride, basic, &type); break;
    case SUBARRAY:
        MPI_Type_create_subarray(2, (int[]){runs, stride}, (int[]){runs, length}, (int[]){0, 0}, MPI_ORDER_C, basic,
                                 &type);
        break;
    case BACKWARDS:
        MPI_Type_vector(runs, length, -stride, basic, &parts[0]);
        MPI_Type_create_hindexed_block(1, 1, &first_byte, parts[0], &type);
        MPI_Type_free(&parts[0]);
        break;
    case INDEXED: {
        int *starts = zeroes(runs, sizeof *starts);
        for (int run = 0; run < runs; run++)
            starts[run] = start_of_run(layout, run);
        MPI_Type_create_indexed_block(runs, length, starts, basic, &type);
        free(starts);
        break;
    }
    default:
        MPI_Type_vector(runs - runs / 2, length, stride, basic, &parts[0]);
        MPI_Type_vector(runs / 2, length, stride, basic, &parts[1]);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){first_byte, 0}, parts, &type);
        MPI_Type_free(&parts[0]);
        MPI_Type_free(&parts[1]);
    }
    return type;
}

static struct description describe(const struct layout *layout) {
    if (layout->shape == PLAIN)
        return (struct description){elements_of(layout), basic_type(layout->unit), false};
    int count = layout->shape == SPACED ? layout->runs : 1;
    MPI_Datatype unsized = unsized_type(layout), type;
    MPI_Type_create_resized(unsized, 0, (MPI_Aint)span_of(layout) / count * layout->unit, &type);
    MPI_Type_free(&unsized);
    MPI_Type_commit(&type);
    return (struct description){count, type, true};
}

static void forget(struct description *description) {
    if (description->is_derived)
        MPI_Type_free(&description->type);
    description->is_derived = false;
}

/* Blocks of one layout, end to end. MPI gets `actual`, and `model` is what that must come to hold. */
struct buffer {
    struct layout layout;
    struct description as;
    size_t bytes;
    unsigned char *actual, *model;
    enum memory_kind kind;
};

#define ARGUMENTS(buffer) (buffer)->actual, (buffer)->as.count, (buffer)->as.type

static void wipe(struct buffer *buffer) {
    memset(buffer->model, UNTOUCHED, buffer->bytes);
    transfer(buffer->kind, buffer->actual, buffer->model, buffer->bytes);
}

static struct buffer new_buffer(struct layout layout, int blocks) {
    /* The bytes at the end catch an overrun. */
    size_t bytes = (size_t)blocks * span_of(&layout) * layout.unit + 16;
    enum memory_kind kind = random_kind();
    struct buffer buffer = {layout, describe(&layout), bytes, allocate(kind, bytes), malloc(bytes), kind};
    CHECK(buffer.actual && buffer.model);
    wipe(&buffer);
    return buffer;
}

static void free_buffer(struct buffer *buffer) {
    forget(&buffer->as);
    release(buffer->kind, buffer->actual);
    free(buffer->model);
}

static unsigned value_of(uint64_t key, int element) {
    unsigned bits = (key + element) * 0x9e3779b1;
    return bits ^ bits >> 19;
}

/* Writes the first `elements` values of `key` to a block of `image`. */
static void paint(const struct layout *layout, unsigned char *image, int block, int elements, uint64_t key) {
    for (int run = 0, element = 0; element < elements; run++) {
        size_t place = (size_t)block * span_of(layout) + start_of_run(layout, run);
        int end = element + layout->run_length < elements ? element + layout->run_length : elements;
        if (layout->unit == 1)
            while (element < end)
                image[place++] = value_of(key, element++);
        else
            while (element < end)
                ((unsigned *)image)[place++] = value_of(key, element++);
    }
}

static void expect(struct buffer *buffer, int block, int elements, uint64_t key) {
    paint(&buffer->layout, buffer->model, block, elements, key);
}

/* Fills a block with data to send, which MPI must leave as it is. */
static void provide(struct buffer *buffer, int block, uint64_t key) {
    size_t bytes = (size_t)span_of(&buffer->layout) * buffer->layout.unit;
    expect(buffer, block, elements_of(&buffer->layout), key);
    transfer(buffer->kind, buffer->actual + block * bytes, buffer->model + block * bytes, bytes);
}

static void compare(const char *what, enum memory_kind kind, const void *actual, const void *model, size_t bytes) {
    unsigned char *copy = kind == ON_HOST ? NULL : zeroes(bytes, 1);
    const unsigned char *is = copy ? copy : actual, *wanted = model;
    if (copy)
        transfer(kind, copy, actual, bytes);
    if (!memcmp(is, wanted, bytes))
        return free(copy);
    size_t at = 0;
    while (at < bytes - 1 && is[at] == wanted[at])
        at++;
    fail("%s: byte %zu of %zu is %#x, but the model has %#x", what, at, bytes, is[at], wanted[at]);
}

/* Wiping the buffer afterwards spoils the data of a send that was called complete too soon. */
static void verify(const char *what, struct buffer *buffer) {
    compare(what, buffer->kind, buffer->actual, buffer->model, buffer->bytes);
    wipe(buffer);
}
