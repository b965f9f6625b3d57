/* Every form of reading and writing, through seeded random views, against an array that models the file. */
#include <arpa/inet.h>

#include "file_check.h"

enum { MOST = 4000, UNTOUCHED = -7, OLD = 0x5a5a5a5a };
enum form { AT, OWN, I_AT, I_OWN, AT_ALL, ALL, I_AT_ALL, I_ALL, AT_ALL_SPLIT, ALL_SPLIT, FORMS };
enum { SHARED = FORMS, I_SHARED, ORDERED, ORDERED_SPLIT };

/* All ranks draw the same numbers. */
static unsigned below(unsigned limit) {
    static unsigned long state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

static int uses_own_pointer(int form) {
    return form < FORMS && form % 2 == 1;
}

#define DEFINE(verb)                                                                                         \
    static int verb##_as(int form, MPI_File f, MPI_Offset at, int *buf, int count, MPI_Datatype type) {      \
        MPI_Status status;                                                                                   \
        MPI_Request request = MPI_REQUEST_NULL;                                                              \
        if (uses_own_pointer(form)) OK(MPI_File_seek(f, at, MPI_SEEK_SET));                                  \
        switch (form) {                                                                                      \
        case AT: OK(MPI_File_##verb##_at(f, at, buf, count, type, &status)); break;                          \
        case OWN: OK(MPI_File_##verb##_c(f, buf, count, type, &status)); break;                              \
        case I_AT: OK(MPI_File_i##verb##_at_c(f, at, buf, count, type, &request)); break;                    \
        case I_OWN: OK(MPI_File_i##verb(f, buf, count, type, &request)); break;                              \
        case AT_ALL: OK(MPI_File_##verb##_at_all_c(f, at, buf, count, type, &status)); break;                \
        case ALL: OK(MPI_File_##verb##_all(f, buf, count, type, &status)); break;                            \
        case I_AT_ALL: OK(MPI_File_i##verb##_at_all(f, at, buf, count, type, &request)); break;              \
        case I_ALL: OK(MPI_File_i##verb##_all_c(f, buf, count, type, &request)); break;                      \
        case SHARED: OK(MPI_File_##verb##_shared(f, buf, count, type, &status)); break;                      \
        case I_SHARED: OK(MPI_File_i##verb##_shared(f, buf, count, type, &request)); break;                  \
        case ORDERED: OK(MPI_File_##verb##_ordered(f, buf, count, type, &status)); break;                    \
        case AT_ALL_SPLIT:                                                                                   \
            OK(MPI_File_##verb##_at_all_begin(f, at, buf, count, type));                                     \
            OK(MPI_File_##verb##_at_all_end(f, buf, &status));                                               \
            break;                                                                                           \
        case ALL_SPLIT:                                                                                      \
            OK(MPI_File_##verb##_all_begin(f, buf, count, type));                                            \
            OK(MPI_File_##verb##_all_end(f, buf, &status));                                                  \
            break;                                                                                           \
        default:                                                                                             \
            OK(MPI_File_##verb##_ordered_begin(f, buf, count, type));                                        \
            OK(MPI_File_##verb##_ordered_end(f, buf, &status));                                              \
        }                                                                                                    \
        if (request != MPI_REQUEST_NULL) OK(MPI_Wait(&request, &status));                                    \
        return count_of(status, type);                                                                       \
    }
DEFINE(read)
DEFINE(write)

/* The ints from `skip` on are a repeated tile, and each int of that has one owner or none. */
static int skip, tile, owner[MOST];
static int model[MOST], model_len;
static int is_external;

/* Lists the ints of the file that a view shows. */
static int places_of(int who, int *places) {
    int count = 0;
    for (int i = skip; i < MOST; i++)
        if (owner[(i - skip) % tile] == who) places[count++] = i;
    return count;
}

/* Starts from a file of old data, and gives this rank the view of `who`. */
static void start_trial(MPI_File file, int who) {
    static const char *const windows[] = {"7", "64", "1000", "1000000"}, *const aggregators[] = {"1", "2", "3", "9"};
    int offsets[MOST], count = 0, longest = 1 << below(9), owners = size + below(2);
    skip = below(20), tile = 1 + below(600), is_external = below(3) == 0;
    for (int i = 0, left = 0, current = 0; i < tile; i++, left--) {
        if (left == 0) left = 1 + below(longest), current = below(owners);
        if ((owner[i] = current) == who) offsets[count++] = i;
    }
    model_len = below(MOST);
    for (int i = 0; i < MOST; i++) model[i] = i < model_len ? OLD : 0;
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    if (rank == 0) OK(MPI_File_write(file, model, model_len, MPI_INT, MPI_STATUS_IGNORE));

    MPI_Datatype blocks;
    MPI_Type_create_indexed_block(count, 1, offsets, MPI_INT, &blocks);
    set_view(file, skip * 4, MPI_INT, spaced(blocks, tile * 4), is_external ? "external32" : "native");
    MPI_Type_free(&blocks);
    set_hint(file, "cb_buffer_size", windows[below(20) == 0 ? 0 : 1 + below(3)]);
    set_hint(file, "cb_nodes", aggregators[below(4)]);
    static const char *const units[] = {"48", "512", "4096", "131072"};
    set_hint(file, "striping_unit", units[below(4)]);
    set_hint(file, "striping_factor", below(2) ? "1" : "3");
    OK(MPI_File_set_atomicity(file, below(8) == 0));
}

static void model_write(int place, int value) {
    model[place] = is_external ? htonl(value) : value;
    if (place >= model_len) model_len = place + 1;
}

/* Compares the file with the model, and then cuts both short. */
static void check_and_cut(MPI_File file) {
    static int found[MOST + 1];
    CHECK(contents(found, sizeof found) == model_len * 4 && !memcmp(found, model, model_len * 4));
    model_len = below(model_len + 1);
    OK(MPI_File_set_size(file, model_len * 4));
}

static int buffer[3 * MOST];

static void check_write(int form, MPI_File file, int at, const int *places, int count, int step) {
    MPI_Datatype type = spaced(MPI_INT, step * 4);
    for (int i = 0; i < count; i++) buffer[i * step] = places[at + i] + 1;
    CHECK(write_as(form, file, at, buffer, count, type) == count);
    if (uses_own_pointer(form)) CHECK(position_of(file) == at + count);
    MPI_Type_free(&type);
}

static void check_read(int form, MPI_File file, int at, const int *places, int count, int step) {
    MPI_Datatype type = spaced(MPI_INT, step * 4);
    int present = 0;
    while (present < count && places[at + present] < model_len) present++;
    for (int i = 0; i < 3 * MOST; i++) buffer[i] = UNTOUCHED;
    CHECK(read_as(form, file, at, buffer, count, type) == present);
    for (int i = 0; i < 3 * MOST; i++) {
        int is_read = i % step == 0 && i / step < present, stored = is_read ? model[places[at + i / step]] : 0;
        CHECK(buffer[i] == (!is_read ? UNTOUCHED : is_external ? (int)ntohl(stored) : stored));
    }
    if (uses_own_pointer(form)) CHECK(position_of(file) == at + present);
    MPI_Type_free(&type);
}

static void views(void) {
    MPI_File file = open_file(NAME, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    int places[MOST];
    for (int trial = 0; trial < 12 * FORMS; trial++) {
        int at = 0, count = 0, step = 1;
        start_trial(file, rank);
        for (int who = 0; who < size; who++) {
            int shown = places_of(who, places), start = below(shown / 4 + 1), len = below(shown - start + 1);
            int stride = 1 + below(3);
            for (int i = start; i < start + len; i++) model_write(places[i], places[i] + 1);
            if (who == rank) at = start, count = len, step = stride;
        }
        int shown = places_of(rank, places), end = 0;
        check_write(trial % FORMS, file, at, places, count, step);
        check_and_cut(file);
        check_read((trial + trial / FORMS) % FORMS, file, at, places, shown - at, 1 + (trial + rank) % 3);
        while (end < shown && places[end] < model_len) end++;
        OK(MPI_File_seek(file, 0, MPI_SEEK_END));
        CHECK(position_of(file) == end);
    }
    OK(MPI_File_close(&file));
}

/* The independent forms take turns, so that they too go in the order of the ranks. */
static void in_order(int form, void (*check)(int, MPI_File, int, const int *, int, int), MPI_File file, int at,
                     const int *places, int count) {
    for (int turn = 0; turn < size; turn++) {
        if (turn == (form < ORDERED ? rank : 0)) check(form, file, at, places, count, 1 + rank % 2);
        MPI_Barrier(WORLD);
    }
}

static void shared_pointer(void) {
    MPI_File file = open_file(NAME, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    int places[MOST];
    for (int trial = 0; trial < 48; trial++) {
        start_trial(file, 0);
        int shown = places_of(0, places), first = below(shown / 4 + 1), total = first, at = 0, count = 0;
        for (int who = 0; who < size; who++) {
            int len = below(shown - total + 1);
            if (who == rank) at = total, count = len;
            for (; len > 0; len--, total++) model_write(places[total], places[total] + 1);
        }
        MPI_Offset position;
        OK(MPI_File_seek_shared(file, first, MPI_SEEK_SET));
        in_order(SHARED + trial % 4, check_write, file, at, places, count);
        OK(MPI_File_get_position_shared(file, &position));
        CHECK(position == total && position_of(file) == 0);
        check_and_cut(file);
        OK(MPI_File_seek_shared(file, first - total, MPI_SEEK_CUR));
        in_order(SHARED + trial / 4 % 4, check_read, file, at, places, count);
    }
    OK(MPI_File_close(&file));
}

MAIN(MPI_THREAD_SINGLE, CASE(views), CASE(shared_pointer))
