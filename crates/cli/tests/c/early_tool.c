/* A tool that writes control variables and listens to events before MPI starts. */
#include "check.h"

static MPI_T_cvar_handle find(const char *name, int wanted_scope, int *count) {
    MPI_T_cvar_handle handle;
    int index, scope, ignored;
    CHECK(MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &scope);
    CHECK(scope == wanted_scope);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, count ? count : &ignored);
    return handle;
}

static int write_number(MPI_T_cvar_handle handle, MPI_Count number) {
    return MPI_T_cvar_write(handle, &number);
}

static MPI_Count number_of(MPI_T_cvar_handle handle) {
    MPI_Count number;
    CHECK(MPI_T_cvar_read(handle, &number) == MPI_SUCCESS);
    return number;
}

static int offers;

static void count_offer(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    int peer, tag;
    MPI_T_event_read(instance, 0, &peer);
    MPI_T_event_read(instance, 1, &tag);
    offers += peer == !rank && tag == 77;
}

/* It runs with an eager limit of 32 KiB, and with one of 48 KiB for shared memory under an alias. */
int main(int argc, char **argv) {
    static char text[5000], out[2000], in[2000];
    int provided, room, index, choice = 3, local = MPI_T_SCOPE_LOCAL;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_cvar_handle eager = find("RANKWIRE_EAGER_LIMIT", local, NULL), shm = find("RANKWIRE_SHM_EAGER_LIMIT", local, NULL),
                      handler = find("RANKWIRE_INITIAL_ERRHANDLER", local, NULL),
                      transports = find("RANKWIRE_TRANSPORTS", MPI_T_SCOPE_GROUP_EQ, &room),
                      names = find("RANKWIRE_NAMES_DIR", local, NULL), timeout = find("RANKWIRE_TIMEOUT", MPI_T_SCOPE_READONLY, NULL);
    CHECK(write_number(eager, 1 << 24) == MPI_T_ERR_INVALID && write_number(eager, -1) == MPI_T_ERR_INVALID);
    CHECK(number_of(eager) == 32768 && write_number(eager, 1000) == MPI_SUCCESS && number_of(eager) == 1000);
    CHECK(number_of(shm) == 49152 && write_number(shm, -1) == MPI_SUCCESS && number_of(shm) == -1);
    CHECK(write_number(timeout, 5) == MPI_T_ERR_CVAR_SET_NEVER && MPI_T_cvar_write(eager, NULL) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(handler, &choice) == MPI_T_ERR_INVALID);
    choice = 1;
    CHECK(MPI_T_cvar_write(handler, &choice) == MPI_SUCCESS);
    memset(text, 'x', room);
    CHECK(room == 4096 && MPI_T_cvar_write(names, text) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_read(transports, text) == MPI_SUCCESS && !strcmp(text, ""));
    CHECK(MPI_T_cvar_write(transports, "ucx") == MPI_T_ERR_INVALID && MPI_T_cvar_write(transports, "shm") == MPI_SUCCESS);
    CHECK(!strcmp(getenv("RANKWIRE_EAGER_LIMIT"), "32k") && !getenv("RANKWIRE_TRANSPORTS"));

    MPI_T_event_registration registration;
    MPI_T_event_get_index("send_rendezvous", &index);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, count_offer);

    MPI_Comm comm = WORLD;
    MPI_Session session;
    MPI_Group group;
    int has_session = !strcmp(argv[1], "session");
    has_session ? MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session) : MPI_Init(&argc, &argv);
    CHECK(write_number(eager, 5000) == MPI_T_ERR_CVAR_SET_NEVER && number_of(eager) == 1000);
    CHECK(MPI_T_cvar_read(transports, text) == MPI_SUCCESS && !strcmp(text, "shm"));
    find("RANKWIRE_EAGER_LIMIT", local, NULL);
    if (has_session) {
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "early", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    }
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int bytes = 1000; bytes <= 1001; bytes++) {
        MPI_Sendrecv(out, bytes, MPI_CHAR, !rank, 77, in, bytes, MPI_CHAR, !rank, 77, comm, MPI_STATUS_IGNORE);
        CHECK(offers == bytes - 1000);
    }
    REFUSED(MPI_ERR_RANK, MPI_Send(out, 1, MPI_CHAR, size, 0, comm));
    has_session ? MPI_Session_finalize(&session) : MPI_Finalize();
    CHECK(write_number(eager, 5000) == MPI_T_ERR_CVAR_SET_NEVER);
    return rank == 0 && puts("ok") < 0;
}
