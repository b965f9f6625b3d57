/* What MPI 4.1 and 5.0 have added, and the calls that MPI 3.0 has removed. */
#include "check.h"

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, flag;
    MPI_Info_get_string(info, key, &length, value, &flag);
    return flag && !strcmp(value, expected);
}

static void buffers(void) {
    static int data[50000], room[50000 + MPI_BSEND_OVERHEAD];
    MPI_Request flush;
    MPI_Count length;
    void *address;
    int flag;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(WORLD, room, sizeof room);
    CHECK(MPI_Bsend(data, 50000, MPI_INT, rank, 0, WORLD) == MPI_SUCCESS);
    REFUSED(MPI_ERR_BUFFER, MPI_Bsend(data, 50000, MPI_INT, rank, 0, WORLD));
    MPI_Comm_iflush_buffer(WORLD, &flush);
    MPI_Test(&flush, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Recv(data, 50000, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_flush_buffer(WORLD);
    MPI_Comm_detach_buffer_c(WORLD, &address, &length);
    CHECK(address == room && length == sizeof room);

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 3; i++)
        CHECK(MPI_Bsend(data, 50000, MPI_INT, rank, 0, WORLD) == MPI_SUCCESS);
    MPI_Buffer_iflush(&flush);
    for (int i = 0; i < 3; i++)
        MPI_Recv(data, 50000, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(MPI_Wait(&flush, MPI_STATUS_IGNORE) == MPI_SUCCESS && MPI_Buffer_flush() == MPI_SUCCESS);
}

static void statuses(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status found[3];
    int index, flag = 0, indices[3], fields[3];
    for (int i = 1; i < 3; i++)
        MPI_Irecv(NULL, 0, MPI_INT, rank, i, WORLD, &requests[i]);
    MPI_Send(NULL, 0, MPI_INT, rank, 2, WORLD);
    while (!flag)
        MPI_Request_get_status_any(3, requests, &index, &flag, found);
    CHECK(index == 2 && found[0].MPI_TAG == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Request_get_status_some(3, requests, &index, indices, found);
    MPI_Request_get_status_all(3, requests, &flag, found);
    CHECK(index == 1 && indices[0] == 2 && !flag);
    MPI_Send(NULL, 0, MPI_INT, rank, 1, WORLD);
    while (!flag)
        MPI_Request_get_status_all(3, requests, &flag, found);
    CHECK(found[1].MPI_TAG == 1 && MPI_Waitall(3, requests, found) == MPI_SUCCESS && found[2].MPI_TAG == 2);

    MPI_Status_set_source(found, 4);
    MPI_Status_set_tag(found, 5);
    MPI_Status_set_error(found, 6);
    MPI_Status_get_source(found, &fields[0]);
    MPI_Status_get_tag(found, &fields[1]);
    MPI_Status_get_error(found, &fields[2]);
    CHECK(found->MPI_SOURCE == 4 && found->MPI_ERROR == 6 && fields[0] == 4 && fields[1] == 5 && fields[2] == 6);
    MPI_Status_set_elements_c(found, MPI_INT, 1LL << 40);
    MPI_Count count;
    MPI_Get_count_c(found, MPI_BYTE, &count);
    CHECK(count == 1LL << 42);
}

static void error_codes(void) {
    int class, code, *last, flag;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "mine");
    REFUSED(MPI_ERR_ARG, MPI_Remove_error_class(class));
    REFUSED(MPI_ERR_ARG, MPI_Remove_error_code(code));
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) && !MPI_Remove_error_class(class));
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(*last == MPI_ERR_LASTCODE);
}

static void types(void) {
    MPI_Datatype pair;
    int size_of;
    char left[2] = {1, 1}, right[2] = {0, 1};
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
#ifndef OPEN_MPI
    MPI_Type_size(MPI_LOGICAL16, &size_of);
    CHECK(size_of == 16);
#endif
    MPI_Type_size(MPI_LOGICAL8, &size_of);
    MPI_Reduce_local(left, right, 2, MPI_LOGICAL1, MPI_LXOR);
    CHECK(pair == MPI_DOUBLE_INT && size_of == 8 && right[0] == 1 && right[1] == 0);
}

/* Each rank is bound to one hardware thread. */
static void resources(void) {
    MPI_Info info;
    MPI_Comm part;
    int members;
    MPI_Get_hw_resource_info(&info);
    CHECK(has(info, "hwloc://Machine", "true") && has(info, "hwloc://PU", "true"));
    /* The ranks have a hardware thread each. */
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &part);
    MPI_Comm_size(part, &members);
    int is_set, length = 0;
    MPI_Info_get_string(info, "mpi_hw_resource_type", &length, NULL, &is_set);
    CHECK(is_set && length > (int)sizeof "hwloc://");
    CHECK(members == 1 && has(info, "hwloc://L3Cache", "true"));
    const char *ways[][2] = {{"mpi_pset_name", "mpi://SELF"}, {"mpi_hw_resource_type", "hwloc://Machine"}};
    for (int way = 0; way < 2; way++) {
        MPI_Info_create(&info);
        MPI_Info_set(info, ways[way][0], ways[way][1]);
        MPI_Info_set(info, "mpi_memory_alloc_kinds", "cuda");
        MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
        MPI_Comm_size(part, &members);
        MPI_Comm_get_info(part, &info);
        CHECK(members == (way ? size : 1) && has(info, "mpi_memory_alloc_kinds", "mpi,system"));
    }
}

static void abi(void) {
    int major, minor, yes, no, is_set;
    MPI_Info info;
    MPI_Comm copy;
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    MPI_Datatype logical;
    MPI_Type_match_size(MPIX_TYPECLASS_LOGICAL, 2, &logical);
    CHECK(logical == MPI_LOGICAL2);
    CHECK(major == 1 && minor == 0 && sizeof(MPI_Status) == 32 && MPI_Comm_toint(WORLD) == 0x101);
#elif defined(OPEN_MPI)
    CHECK(major == -1 && minor == -1 && sizeof(MPI_Status) == 24 && MPI_Comm_toint(WORLD) == 0);
#else
    CHECK(major == -1 && minor == -1 && sizeof(MPI_Status) == 20 && MPI_Comm_toint(WORLD) == 0x44000000);
#endif
    MPI_Comm_dup(WORLD, &copy);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(copy)) == copy && MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
    MPI_Abi_get_info(&info);
    CHECK(has(info, "mpi_aint_size", "8") && has(info, "mpi_count_size", "8") && has(info, "mpi_offset_size", "8"));

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Abi_get_fortran_info(&info);
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
    CHECK(info == MPI_INFO_NULL && !is_set);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_integer_size", "8");
    REFUSED(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    REFUSED(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(sizeof yes, &(int){-1}, &(int){0}));
    MPI_Info_set(info, "mpi_integer_size", "4");
    CHECK(!MPI_Abi_set_fortran_info(info) && !MPI_Abi_set_fortran_booleans(sizeof yes, &(int){1}, &(int){0}));
    REFUSED(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    MPI_Abi_get_fortran_info(&info);
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
    CHECK(has(info, "mpi_integer_size", "4") && yes == 1 && no == 0 && is_set);
}

static void null_names(void) {
    char comm[MPI_MAX_OBJECT_NAME], type[MPI_MAX_OBJECT_NAME], window[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(MPI_COMM_NULL, comm, &length);
    MPI_Type_get_name(MPI_DATATYPE_NULL, type, &length);
    MPI_Win_get_name(MPI_WIN_NULL, window, &length);
    CHECK(!strcmp(comm, "MPI_COMM_NULL") && !strcmp(type, "MPI_DATATYPE_NULL") && !strcmp(window, "MPI_WIN_NULL"));
}

static void removed(void) {
    MPI_Aint address, extent, lb, ub;
    MPI_Datatype spaced;
    MPI_Type_hvector(2, 1, 12, MPI_INT, &spaced);
    MPI_Type_extent(spaced, &extent);
    MPI_Type_lb(spaced, &lb);
    MPI_Type_ub(spaced, &ub);
    MPI_Address(&rank, &address);
    CHECK(extent == 16 && lb == 0 && ub == 16 && address == (MPI_Aint)&rank);
#ifdef MPI_UB
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 40}, (MPI_Datatype[]){MPI_INT, MPI_UB}, &spaced);
    MPI_Type_extent(spaced, &extent);
    CHECK(extent == 40);
#endif
}

MAIN(MPI_THREAD_SINGLE, CASE(buffers), CASE(statuses), CASE(error_codes), CASE(types), CASE(resources), CASE(abi),
     CASE(null_names), CASE(removed))
