/* Files, written from and read into GPU memory. */

enum { FILE_FORMS = 6 };

#define ACCESS_FILE(verb)                                                                              \
    static void verb##_file(int form, MPI_File file, void *data, MPI_Datatype type) {                  \
        MPI_Request request;                                                                           \
        MPI_Status status;                                                                             \
        int count;                                                                                     \
        if (form == 0) MPI_File_##verb##_at(file, 0, data, 1, type, &status);                          \
        if (form == 1) MPI_File_##verb##_at_all(file, 0, data, 1, type, &status);                      \
        if (form == 2) MPI_File_i##verb##_at(file, 0, data, 1, type, &request);                        \
        if (form == 3) MPI_File_i##verb##_all(file, data, 1, type, &request);                          \
        if (form == 4) MPI_File_##verb##_all_begin(file, data, 1, type);                               \
        if (form == 4) MPI_File_##verb##_all_end(file, data, &status);                                 \
        if (form == 5) MPI_File_##verb##_ordered(file, data, 1, type, &status);                        \
        if (form == 2 || form == 3) MPI_Wait(&request, &status);                                       \
        MPI_Get_count(&status, type, &count);                                                          \
        CHECK(count == 1);                                                                             \
    }
ACCESS_FILE(write)
ACCESS_FILE(read)

/* The ranks' grains alternate, except where they share a pointer. */
static MPI_File open_file(int form, const char *datarep) {
    MPI_File file;
    MPI_Datatype grain;
    int all = size * GRAIN, first = rank * GRAIN;
    MPI_Type_create_subarray(1, &all, &(int){GRAIN}, &first, MPI_ORDER_C, MPI_INT, &grain);
    MPI_Type_commit(&grain);
    MPI_File_open(WORLD, side == TWIN ? "twin" : "actual", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_INT, form == 5 ? MPI_INT : grain, datarep, MPI_INFO_NULL);
    MPI_Type_free(&grain);
    return file;
}

static void files(void) {
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int turn = 0; turn < 5 * FILE_FORMS; turn++) {
        int form = turn % FILE_FORMS, pass = turn / FILE_FORMS, grains = pass == 0 ? 2 : pass == 1 ? 5000 : 400;
        int kind = pass == 4 ? turn + rank : ON_DEVICE, bytes = size * grains * GRAIN * sizeof(int);
        const char *datarep = pass == 3 ? "external32" : "native";
        struct buffer out = new_buffer(kind, span(grains), 4), in = new_buffer(kind, span(grains), 8);
        struct buffer contents = new_buffer(ON_HOST, bytes, 0);
        MPI_Datatype type = shaped(pass < 2 ? CONTIGUOUS : turn % SHAPES, grains);
        STEP("form %d of pass %d", form, pass);
        ON_BOTH_SIDES {
            MPI_File file = open_file(form, datarep);
            write_file(form, file, AT(out), type);
            MPI_File_close(&file);
            file = open_file(form, datarep);
            read_file(form, file, AT(in), type);
            MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
            MPI_File_read_at(file, 0, AT(contents), bytes, MPI_BYTE, MPI_STATUS_IGNORE);
            MPI_File_close(&file);
        }
        MPI_Type_free(&type);
        DROP(contents), DROP(out), DROP(in);
    }
}
