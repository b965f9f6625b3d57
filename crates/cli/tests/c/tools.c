#include "check.h"

static MPI_T_pvar_session session;

static MPI_T_pvar_handle watch(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS && count == 1);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return value;
}

static void send_to_self(int length) {
    static char out[1 << 20], in[1 << 20];
    MPI_Sendrecv(out, length, MPI_CHAR, 0, 0, in, length, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* It runs with four credits. */
static void counters(void) {
    const int counter = MPI_T_PVAR_CLASS_COUNTER;
    unsigned long long value = 1000;
    MPI_Request requests[6];
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle shorts = watch("shm_short_messages", counter), eager = watch("shm_eager_bytes", counter),
                      offers = watch("shm_rendezvous_bytes", counter), waits = watch("credit_waits", counter),
                      unexpected = watch("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_start(session, waits);
    for (int i = 0; i < 6; i++)
        MPI_Isend(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Probe(0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(value_of(waits) == 2 && value_of(unexpected) == 6 && value_of(shorts) == 0);
    for (int i = 0; i < 6; i++)
        MPI_Recv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);

    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    send_to_self(8);
    send_to_self(20000);
    send_to_self(1 << 20);
    MPI_T_pvar_stop(session, shorts);
    send_to_self(8);
    CHECK(value_of(shorts) == 1 && value_of(eager) == 20000 && value_of(offers) == 1 << 20 && !value_of(unexpected));
    MPI_T_pvar_write(session, eager, &value);
    send_to_self(20000);
    MPI_T_pvar_readreset(session, eager, &value);
    CHECK(value == 21000 && value_of(eager) == 0);
    CHECK(MPI_T_pvar_reset(session, unexpected) == MPI_T_ERR_PVAR_NO_WRITE);
    MPI_T_pvar_handle stale = eager;
    MPI_T_pvar_handle_free(session, &eager);
    CHECK(MPI_T_pvar_read(session, stale, &value) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
}

/* It runs with an eager limit of 32 KiB. */
static void controls(void) {
    int provided, index, count, length = 9, members, scope;
    char name[16];
    MPI_T_cvar_handle handle;
    MPI_Datatype datatype;
    MPI_T_enum choices;
    MPI_Count limit;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_cvar_get_index("RANKWIRE_EAGER_LIMIT", &index);
    MPI_T_cvar_get_info(index, name, &length, NULL, &datatype, NULL, NULL, NULL, NULL, &scope);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &limit);
    CHECK(!strcmp(name, "RANKWIRE") && length == 9 && datatype == MPI_COUNT && count == 1 && limit == 32768);
    CHECK(scope == MPI_T_SCOPE_READONLY && MPI_T_cvar_write(handle, &limit) == MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_get_index("RANKWIRE_PROGRESS", &index);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    MPI_T_enum_get_item(choices, 1, &count, name, &length);
    CHECK(count == 1 && !strcmp(name, "thread"));
    MPI_T_category_get_index("settings", &index);
    MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &members, NULL, NULL);
    MPI_T_cvar_get_num(&count);
    CHECK(members == count && MPI_T_cvar_get_index("NONE", &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_finalize() == MPI_SUCCESS && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
}

MAIN(MPI_THREAD_SINGLE, CASE(counters), CASE(controls))
