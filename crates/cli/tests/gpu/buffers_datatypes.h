/* Derived datatypes, in messages and in packing. */

enum shape { CONTIGUOUS, COLUMN, ROWS, BACKWARDS, SUBARRAY, INDEXED, STRUCT, SHAPES };

/* Every shape has `GRAIN * grains` ints, and lies within `span(grains)` bytes from its buffer's start. */
enum { GRAIN = 60 };

static int span(int grains) { return 4 * GRAIN * grains * sizeof(int); }

static MPI_Datatype indexed_type(int ints) {
    int *lengths = malloc(ints * sizeof(int)), *starts = malloc(ints * sizeof(int)), runs = 0;
    MPI_Datatype type;
    for (int done = 0; done < ints; done += lengths[runs++]) {
        int length = 1 + runs % 11 * runs % 23;
        lengths[runs] = length < ints - done ? length : ints - done;
        starts[runs] = 3 * (ints - done - lengths[runs]) + runs % 3;
    }
    MPI_Type_indexed(runs, lengths, starts, MPI_INT, &type);
    free(lengths), free(starts);
    return type;
}

static MPI_Datatype shaped(enum shape shape, int grains) {
    int ints = GRAIN * grains;
    MPI_Datatype type, part = MPI_DATATYPE_NULL;
    switch (shape) {
    case CONTIGUOUS: MPI_Type_contiguous(ints, MPI_INT, &type); break;
    case COLUMN: MPI_Type_vector(ints, 1, 3, MPI_INT, &type); break;
    case ROWS: MPI_Type_create_hvector(grains, GRAIN, GRAIN * sizeof(int) + 5, MPI_INT, &type); break;
    case BACKWARDS:
        MPI_Type_vector(ints / 5, 5, -7, MPI_INT, &part);
        MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){ints / 5 * 7 * sizeof(int)}, part, &type);
        break;
    case SUBARRAY:
        MPI_Type_create_subarray(3, (int[]){grains + 1, 8, 13}, (int[]){grains, 6, 10}, (int[]){1, 1, 2}, MPI_ORDER_C,
                                 MPI_INT, &type);
        break;
    case INDEXED: type = indexed_type(ints); break;
    default:
        MPI_Type_create_struct(3, (int[]){1, 3, 2}, (MPI_Aint[]){40, 0, 21},
                               (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_INT}, &part);
        MPI_Type_contiguous(ints / 6, part, &type);
    }
    if (part != MPI_DATATYPE_NULL) MPI_Type_free(&part);
    MPI_Type_commit(&type);
    return type;
}

/* Every pair of shapes goes between device buffers, and between two other kinds. */
static void datatypes(void) {
    for (int turn = 0; turn < 3 * SHAPES * SHAPES; turn++) {
        int from = turn % SHAPES, to = turn / SHAPES % SHAPES, pass = turn / SHAPES / SHAPES;
        int grains = pass == 0 || (pass == 2 && turn % 2) ? 3 : turn % 16 == 1 ? 2500 : 280;
        struct buffer out = new_buffer(pass == 2 ? turn : ON_DEVICE, span(grains), turn % 3 * 6);
        struct buffer in = new_buffer(pass == 2 ? turn / MEMORY_KINDS : ON_DEVICE, span(grains), turn % 5 * 4);
        MPI_Datatype sent = shaped(from, grains), received = shaped(to, grains);
        STEP("%d grains from shape %d in kind %d to shape %d", grains, from, out.kind, to);
        ON_BOTH_SIDES
            MPI_Sendrecv(AT(out), 1, sent, NEXT, 0, AT(in), 1, received, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        VERIFY(in);
        /* This message ends inside the receiver's type. */
        ON_BOTH_SIDES MPI_Sendrecv(AT(out), GRAIN * grains - 7, MPI_INT, turn % 2 ? rank : NEXT, 0, AT(in), 1, received,
                                   turn % 2 ? rank : PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Type_free(&sent), MPI_Type_free(&received);
        DROP(out), DROP(in);
    }
}

static MPI_Datatype absolute(const struct buffer *parts, int bytes) {
    MPI_Aint addresses[MEMORY_KINDS];
    MPI_Datatype type, types[MEMORY_KINDS];
    int lengths[MEMORY_KINDS];
    EACH(types, i) MPI_Get_address(AT(parts[i]), &addresses[i]), types[i] = MPI_BYTE, lengths[i] = bytes;
    MPI_Type_create_struct(MEMORY_KINDS, lengths, addresses, types, &type);
    MPI_Type_commit(&type);
    return type;
}

/* One datatype holds addresses of all kinds, and each kind comes first in turn. */
static void bottom(void) {
    for (int turn = 0; turn < 2 * MEMORY_KINDS; turn++) {
        int bytes = turn % 2 ? 70001 : 9;
        struct buffer out[MEMORY_KINDS], in[MEMORY_KINDS];
        EACH(out, i) out[i] = new_buffer(turn + i, bytes, i), in[i] = new_buffer(turn + 2 * i + rank, bytes, 8);
        STEP("turn %d", turn);
        ON_BOTH_SIDES {
            MPI_Datatype sent = absolute(out, bytes), received = absolute(in, bytes);
            MPI_Sendrecv(MPI_BOTTOM, 1, sent, NEXT, 0, MPI_BOTTOM, 1, received, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Bcast(MPI_BOTTOM, 1, sent, 0, WORLD);
            MPI_Type_free(&sent), MPI_Type_free(&received);
        }
        EACH(out, i) DROP(out[i]), DROP(in[i]);
    }
}

static void packing(void) {
    for (int turn = 0; turn < 4 * SHAPES * 2; turn++) {
        int pass = turn / SHAPES / 2, grains = turn / SHAPES % 2 ? 300 : 2, end = 3 + GRAIN * grains * sizeof(int);
        struct buffer out = new_buffer(pass == 1 ? ON_HOST : pass == 3 ? turn : ON_DEVICE, span(grains), 4);
        struct buffer packed = new_buffer(pass == 2 ? ON_HOST : pass == 3 ? turn / 2 : ON_DEVICE, end, 0);
        struct buffer in = new_buffer(out.kind, span(grains), 8);
        MPI_Datatype type = shaped(turn % SHAPES, grains);
        STEP("%d grains of shape %d between kinds %d and %d", grains, turn % SHAPES, out.kind, packed.kind);
        ON_BOTH_SIDES {
            int written = 3, read = 3;
            MPI_Pack(AT(out), 1, type, AT(packed), end, &written, WORLD);
            MPI_Unpack(AT(packed), end, &read, AT(in), 1, type, WORLD);
            CHECK(written == end && read == end);
        }
        VERIFY(packed), VERIFY(in), refill(out);
        ON_BOTH_SIDES {
            MPI_Aint written = 3, read = 3;
            MPI_Pack_external("external32", AT(out), 1, type, AT(packed), end, &written);
            MPI_Unpack_external("external32", AT(packed), end, &read, AT(in), 1, type);
            CHECK(written == end && read == end);
        }
        MPI_Type_free(&type);
        DROP(out), DROP(packed), DROP(in);
    }
}
