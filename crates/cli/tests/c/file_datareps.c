/* Data representations. */
#include "file_check.h"

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    OK(MPI_File_get_type_extent(file, type, &extent));
    return extent;
}

/* A long has 4 bytes in external32. */
static void scaled_extents(void) {
    MPI_Datatype type;
    MPI_File file = open_file(NAME, NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    CHECK(extent_in(file, MPI_LONG) == 4 && extent_in(file, MPI_SHORT_INT) == 6);
#define EXTENT(expected, constructor, ...) \
    (MPI_Type_##constructor(__VA_ARGS__, &type), CHECK(extent_in(file, type) == (expected)), MPI_Type_free(&type))
    EXTENT(4, dup, MPI_LONG);
    EXTENT(12, contiguous, 3, MPI_LONG);
    EXTENT(28, vector, 2, 2, 5, MPI_LONG);
    EXTENT(108, create_hvector_c, 2, 2, 100, MPI_LONG);
    EXTENT(24, indexed, 2, (int[]){1, 2}, (int[]){1, 5}, MPI_LONG);
    EXTENT(57, create_hindexed, 2, (int[]){1, 2}, (MPI_Aint[]){1, 50}, MPI_LONG);
    EXTENT(20, create_indexed_block_c, 2, 2, (MPI_Count[]){0, 3}, MPI_LONG);
    EXTENT(38, create_hindexed_block, 2, 2, (MPI_Aint[]){0, 30}, MPI_LONG);
    EXTENT(9, create_struct, 2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR});
    EXTENT(40, create_resized, MPI_LONG, 0, 40);
    EXTENT(80, create_subarray, 2, (int[]){4, 5}, (int[]){2, 2}, (int[]){1, 1}, MPI_ORDER_C, MPI_LONG);
    EXTENT(28, create_subarray_c, 1, (MPI_Count[]){7}, (MPI_Count[]){2}, (MPI_Count[]){1}, MPI_ORDER_C, MPI_LONG);
    EXTENT(36, create_darray_c, 2, 1, 1, (MPI_Count[]){9}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){2}, (int[]){2},
           MPI_ORDER_FORTRAN, MPI_LONG);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "internal", MPI_INFO_NULL));
    CHECK(extent_in(file, MPI_LONG) == sizeof(long));
    OK(MPI_File_close(&file));
}

static void external32(void) {
    long longs[4] = {0x01020304, -2, 1L << 40}, found[4] = {9, 9, 9, 9};
    unsigned char bytes[32];
    int elements;
    MPI_Datatype type;
    MPI_Status status;
    MPI_File file = open_file(NAME, NEW_FILE);
    MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
    set_view(file, 1, MPI_LONG, type, "external32");
    OK(MPI_File_write(file, longs, 2, MPI_LONG, &status));
    CHECK(count_of(status, MPI_LONG) == 2 && contents(bytes, sizeof bytes) == 13);
    CHECK(!memcmp(bytes, "\0\1\2\3\4\0\0\0\0\xff\xff\xff\xfe", 13));
    REFUSED(MPI_ERR_CONVERSION, MPI_File_write(file, longs + 2, 1, MPI_LONG, &status));

    /* The file ends inside the third element of an item. */
    OK(MPI_File_set_size(file, 15));
    MPI_Type_contiguous(4, MPI_LONG, &type);
    MPI_Type_commit(&type);
    OK(MPI_File_read_at(file, 0, found, 1, type, &status));
    MPI_Get_elements(&status, type, &elements);
    CHECK(elements == 2 && found[0] == longs[0] && found[1] == -2 && found[2] == 9 && found[3] == 9);
    OK(MPI_File_close(&file));
}

/* This one stores each int as a double. */
static int to_file(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    int bytes;
    OK(MPI_Type_size(type, &bytes));
    for (int i = 0; i < count; i++) ((double *)file)[i] = ((int *)user)[position + i];
    return *(int *)state;
}

static int from_file(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) ((int *)user)[position + i] = ((double *)file)[i];
    return *(int *)state;
}

static int file_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = type == MPI_INT ? sizeof(double) : 1;
    return MPI_SUCCESS;
}

/* Only rank 0 has more than the library converts at a time. */
static void user_defined(void) {
    static int code, ints[600002], found[600002];
    int count = rank == 0 ? 600000 : 1000;
    char name[MPI_MAX_DATAREP_STRING];
    double first[3];
    MPI_Datatype pair, etype, filetype;
    MPI_Offset disp;
    MPI_Request request;
    MPI_Status status;
    OK(MPI_Register_datarep("wide", from_file, to_file, file_extent, &code));
    REFUSED(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("wide", from_file, to_file, file_extent, &code));
    REFUSED(MPI_ERR_DUP_DATAREP, MPI_Register_datarep_c("native", NULL, NULL, file_extent, &code));
    OK(MPI_Register_datarep_c("plain", MPI_CONVERSION_FN_NULL_C, MPI_CONVERSION_FN_NULL_C, file_extent, NULL));

    MPI_File file = open_file(NAME, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, MPI_INT, &filetype);
    set_view(file, 0, MPI_INT, filetype, "wide");
    OK(MPI_File_get_view(file, &disp, &etype, &filetype, name));
    CHECK(disp == 0 && etype == MPI_INT && !strcmp(name, "wide") && extent_in(file, filetype) == size * 8);
    OK(MPI_Type_free(&filetype));

    for (int i = 0; i < count; i++) ints[i] = i * size + rank;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    OK(MPI_File_iwrite_all(file, ints, count / 2, pair, &request));
    MPI_Type_free(&pair);
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(status, MPI_INT) == count);
    CHECK(contents(first, sizeof first) == sizeof first && first[1] == 1 && first[2] == 2);
    OK(MPI_File_read_at_all(file, 0, found, rank == 0 ? count + 2 : count, MPI_INT, &status));
    CHECK(count_of(status, MPI_INT) == count && !memcmp(ints, found, sizeof ints));

    code = rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    REFUSED(rank == 0 ? MPI_ERR_CONVERSION : MPI_SUCCESS, MPI_File_write_at_all(file, 0, ints, 9, MPI_INT, &status));
    OK(MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "plain", MPI_INFO_NULL));
    OK(MPI_File_read(file, found, sizeof first, MPI_CHAR, &status));
    CHECK(!memcmp(found, first, sizeof first));
    OK(MPI_File_close(&file));
}

MAIN(MPI_THREAD_SINGLE, CASE(scaled_extents), CASE(external32), CASE(user_defined))
