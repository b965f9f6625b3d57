/* The predefined operations give the host's bits, whatever the operands. */

#define NAMED(handle) handle, #handle

static const struct {
    MPI_Op op;
    const char *name;
} OPERATIONS[] = {{NAMED(MPI_SUM)}, {NAMED(MPI_PROD)}, {NAMED(MPI_MAX)}, {NAMED(MPI_MIN)},
                  {NAMED(MPI_LAND)}, {NAMED(MPI_LOR)}, {NAMED(MPI_LXOR)}, {NAMED(MPI_BAND)},
                  {NAMED(MPI_BOR)}, {NAMED(MPI_BXOR)}, {NAMED(MPI_MAXLOC)}, {NAMED(MPI_MINLOC)}};

/* An item is filled as numbers of `width` bytes, with that many bits of fraction. Integers are filled likewise,
   which gives them zeroes, ties and extremes. */
static const struct number {
    MPI_Datatype type;
    const char *name;
    int width, fraction;
} NUMBERS[] = {
#define OF_1(type) {type, #type, 1, 3}
#define OF_2(type) {type, #type, 2, 10}
#define OF_4(type) {type, #type, 4, 23}
#define OF_8(type) {type, #type, 8, 52}
#define OF_16(type) {type, #type, 8, 48}
    OF_4(MPI_FLOAT), OF_8(MPI_DOUBLE), OF_4(MPI_C_FLOAT_COMPLEX), OF_8(MPI_C_DOUBLE_COMPLEX), OF_8(MPI_DOUBLE_INT),
    OF_2(MPIX_C_FLOAT16), {NAMED(MPIX_BFLOAT16), 2, 7}, OF_2(MPI_LONG_DOUBLE), OF_2(MPI_C_LONG_DOUBLE_COMPLEX),
    OF_1(MPI_INT8_T), OF_2(MPI_INT16_T), OF_4(MPI_INT32_T), OF_8(MPI_INT64_T), OF_1(MPI_UINT8_T), OF_2(MPI_UINT16_T),
    OF_4(MPI_UINT32_T), OF_8(MPI_UINT64_T), OF_1(MPI_C_BOOL), OF_1(MPI_BYTE), OF_4(MPI_LOGICAL), OF_4(MPI_FLOAT_INT),
    OF_8(MPI_LONG_INT), OF_2(MPI_SHORT_INT), OF_4(MPI_2INT), OF_2(MPI_LONG_DOUBLE_INT), OF_4(MPI_2REAL),
    OF_8(MPI_2DOUBLE_PRECISION), OF_16(MPI_REAL16), OF_16(MPI_COMPLEX32), OF_2(MPI_COMPLEX4), OF_8(MPI_INTEGER16),
    /* From MPI_CHAR on, they are mostly other names for those. */
    OF_1(MPI_CHAR), OF_1(MPI_SIGNED_CHAR), OF_1(MPI_UNSIGNED_CHAR), OF_2(MPI_SHORT), OF_2(MPI_UNSIGNED_SHORT),
    OF_4(MPI_INT), OF_4(MPI_UNSIGNED), OF_8(MPI_LONG), OF_8(MPI_UNSIGNED_LONG), OF_8(MPI_LONG_LONG),
    OF_8(MPI_UNSIGNED_LONG_LONG), OF_8(MPI_AINT), OF_8(MPI_OFFSET), OF_8(MPI_COUNT), OF_4(MPI_INTEGER),
    OF_1(MPI_INTEGER1), OF_2(MPI_INTEGER2), OF_4(MPI_INTEGER4), OF_8(MPI_INTEGER8), OF_4(MPI_2INTEGER), OF_4(MPI_REAL),
    OF_8(MPI_DOUBLE_PRECISION), OF_2(MPI_REAL2), OF_4(MPI_REAL4), OF_8(MPI_REAL8), OF_4(MPI_COMPLEX),
    OF_8(MPI_DOUBLE_COMPLEX), OF_4(MPI_COMPLEX8), OF_8(MPI_COMPLEX16), OF_1(MPI_CXX_BOOL), OF_4(MPI_CXX_FLOAT_COMPLEX),
    OF_8(MPI_CXX_DOUBLE_COMPLEX), OF_2(MPI_CXX_LONG_DOUBLE_COMPLEX), OF_1(MPI_LOGICAL1), OF_2(MPI_LOGICAL2),
    OF_4(MPI_LOGICAL4), OF_8(MPI_LOGICAL8), OF_8(MPI_LOGICAL16)};

/* Zeroes, subnormals, infinities and NaNs of both signs, numbers near 1 whose sums round, and random bits. */
static uint64_t awkward_bits(const struct number *number) {
    uint64_t bits = random_word(), choice = random_word(), sign = 1ull << (8 * number->width - 1);
    uint64_t fraction = (1ull << number->fraction) - 1, exponent = sign - 1 - fraction, one = exponent >> 1 & exponent;
    uint64_t exponents[] = {0, 0, exponent, exponent, one, one, one - (fraction + 1), bits & exponent};
    uint64_t fractions[] = {0, 0, 1, fraction, bits, bits, bits, bits};
    return (bits & sign) | exponents[choice % 8] | (fractions[choice / 8 % 8] & fraction);
}

static struct buffer operands(int kind, const struct number *number, size_t bytes, size_t offset) {
    struct buffer buffer = new_buffer(kind, bytes, offset);
    /* Whole words, of which the guard takes the last one's excess. */
    for (size_t i = 0; i < bytes; i += number->width)
        memcpy(buffer.twin + offset + i, &(uint64_t){awkward_bits(number)}, 8);
    copy_twin(buffer);
    return buffer;
}

/* Returns how many operations the type has. The others must be refused on the device too. */
static int reduce_locally(const struct number *number, int count, int from_kind, int from_offset, int to_offset) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(number->type, &lower, &extent);
    struct buffer in = operands(from_kind, number, count * extent, from_offset);
    struct buffer inout = operands(ON_DEVICE, number, count * extent, to_offset);
    void *before = memcpy(malloc(inout.total), inout.twin, inout.total);
    int defined = 0, classes[SIDES];
    EACH(OPERATIONS, i) {
        STEP("%s on %d of %s at offsets %d and %d", OPERATIONS[i].name, count, number->name, from_offset, to_offset);
        ON_BOTH_SIDES
            classes[side] = class_of(MPI_Reduce_local(AT(in), AT(inout), count, number->type, OPERATIONS[i].op));
        CHECK(classes[TWIN] == classes[ACTUAL]);
        if (classes[TWIN] != MPI_SUCCESS) continue;
        defined++;
        VERIFY(inout);
        memcpy(inout.twin, before, inout.total), copy_twin(inout);
    }
    DROP(in), DROP(inout), free(before);
    return defined;
}

static void local_bits(void) {
    int bytes = MIB;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EACH(NUMBERS, i) {
        MPI_Aint lower, extent;
        MPI_Type_get_extent(NUMBERS[i].type, &lower, &extent);
        if (NUMBERS[i].type == MPI_CHAR) bytes = 128 * KIB;
        CHECK(reduce_locally(&NUMBERS[i], bytes / extent, ON_DEVICE, 0, 0) > 0);
        reduce_locally(&NUMBERS[i], 70 * KIB / extent | 1, ON_DEVICE, extent, 3 * extent);
        reduce_locally(&NUMBERS[i], i % 2 ? 7 : 70 * KIB / extent, i, 1, i % 3);
    }
}

/* The order of the operands shows in the sums of reals, and in which NaN or zero comes out. */
static void allreduce_bits(void) {
    const struct { MPI_Datatype type; MPI_Op op; } calls[] = {
        {MPI_FLOAT, MPI_SUM}, {MPI_DOUBLE, MPI_SUM}, {MPI_FLOAT, MPI_MAX}, {MPI_DOUBLE, MPI_MIN},
        {MPI_DOUBLE, MPI_PROD}, {MPI_C_FLOAT_COMPLEX, MPI_PROD}, {MPI_C_DOUBLE_COMPLEX, MPI_SUM},
        {MPI_DOUBLE_INT, MPI_MAXLOC}, {MPIX_C_FLOAT16, MPI_SUM}};
    EACH(calls, i) {
        const struct number *number = NUMBERS;
        while (number->type != calls[i].type) number++;
        MPI_Aint lower, extent;
        MPI_Type_get_extent(number->type, &lower, &extent);
        int count = (i < 2 ? 4 * MIB : MIB / 2) / extent + 1;
        struct buffer out = operands(ON_DEVICE, number, count * extent, 0);
        struct buffer in = new_buffer(ON_DEVICE, count * extent, 0);
        STEP("call %d, on %s", i, number->name);
        ON_BOTH_SIDES MPI_Allreduce(AT(out), AT(in), count, number->type, calls[i].op, WORLD);
        DROP(out), DROP(in);
    }
}
