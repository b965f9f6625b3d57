/* The events of MPI_T. */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#define OK(call) CHECK((call) == MPI_SUCCESS)
#define SELF MPI_COMM_SELF
#define NONE MPI_T_CB_REQUIRE_NONE

struct elements {
    int peer, tag;
    MPI_Count bytes;
    unsigned long long context;
    MPI_Count id;
};

static struct {
    char name[32];
    struct elements is;
    MPI_Count time;
} seen[1000];
static int raised, checked, listening;
static MPI_T_event_registration registrations[32];
static MPI_T_event_instance last_instance;
static pthread_t main_thread;
static char data[1 << 20];

static void start(void) {
    int provided;
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    main_thread = pthread_self();
}

static MPI_Count now(void) {
    MPI_Count time;
    OK(MPI_T_source_get_timestamp(0, &time));
    return time;
}

static MPI_T_event_registration listen_to(const char *name, MPI_Comm *comm, MPI_T_event_cb_function *callback, void *state) {
    MPI_T_event_registration registration;
    int index;
    OK(MPI_T_event_get_index(name, &index));
    OK(MPI_T_event_handle_alloc(index, comm, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, NONE, MPI_INFO_NULL, state, callback));
    return registration;
}

static void note(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *name) {
    int source = -1, tag[2] = {0, 77};
    MPI_Count bytes;
    CHECK(raised < 1000 && safety == NONE && pthread_equal(pthread_self(), main_thread));
    strcpy(seen[raised].name, name);
    OK(MPI_T_event_copy(instance, &seen[raised].is));
    OK(MPI_T_event_get_timestamp(instance, &seen[raised].time));
    OK(MPI_T_event_get_source(instance, &source));
    OK(MPI_T_event_read(instance, 1, tag));
    OK(MPI_T_event_read(instance, 2, &bytes));
    CHECK(source == 0 && tag[0] == seen[raised].is.tag && tag[1] == 77 && bytes == seen[raised].is.bytes);
    CHECK(MPI_T_event_read(instance, 5, &bytes) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_event_copy(last_instance, data) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(seen[raised].time <= now() && (raised == 0 || seen[raised - 1].time <= seen[raised].time));
    last_instance = instance;
    raised++;
}

static void note_category(const char *name, MPI_Comm comm) {
    static char names[32][32];
    int category, count, indices[32];
    OK(MPI_T_category_get_index(name, &category));
    OK(MPI_T_category_get_num_events(category, &count));
    OK(MPI_T_category_get_events(category, 32, indices));
    for (int i = 0; i < count; i++) {
        int length = 32;
        char *name = names[indices[i]];
        OK(MPI_T_event_get_info(indices[i], name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
        registrations[listening++] = listen_to(name, &comm, note, name);
    }
}

/* The next event must be that one. Returns its id. */
static MPI_Count next(const char *name, int peer, int tag, MPI_Count bytes) {
    struct elements is = seen[checked].is;
    int is_it = checked < raised && !strcmp(seen[checked].name, name) && is.peer == peer && is.tag == tag && is.bytes == bytes;
    if (!is_it)
        fprintf(stderr, "event %d of %d is %s(%d, %d, %lld), not %s(%d, %d, %lld)\n", checked, raised, seen[checked].name,
                is.peer, is.tag, (long long)is.bytes, name, peer, tag, (long long)bytes);
    CHECK(is_it && is.context == seen[0].is.context);
    checked++;
    return is.id;
}

static void check_no_hints(MPI_Info info) {
    int keys = -1;
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys == 0);
    MPI_Info_free(&info);
}

static void types(void) {
    const char *elements[] = {"peer", "tag", "bytes", "context", "id"};
    int count, index, value, length = 32, bind, room = 2;
    char name[32];
    MPI_Datatype datatypes[6] = {MPI_CHAR, MPI_CHAR, MPI_CHAR};
    MPI_Aint places[6];
    MPI_Count ticks, most, time;
    MPI_T_source_order order;
    MPI_T_enum names;
    MPI_Info info;
    MPI_T_event_registration registration;
    MPI_Comm comm = WORLD, copy;
    CHECK(MPI_T_event_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    start();
    CHECK(MPI_T_source_get_num(&count) == MPI_SUCCESS && count == 1);
    OK(MPI_T_source_get_info(0, name, &length, NULL, NULL, &order, &ticks, &most, &info));
    CHECK(!strcmp(name, "engine") && order == MPI_T_SOURCE_ORDERED && ticks == 1000000000 && most > now());
    check_no_hints(info);
    CHECK(MPI_T_source_get_timestamp(1, &time) == MPI_T_ERR_INVALID_INDEX);

    CHECK(MPI_T_event_get_num(&count) == MPI_SUCCESS && count == 14);
    CHECK(MPI_T_event_get_index("none", &index) == MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_event_get_info(0, NULL, NULL, NULL, datatypes, NULL, &room, &names, &info, NULL, NULL, &bind));
    CHECK(room == 5 && datatypes[1] == MPI_INT && datatypes[2] == MPI_CHAR && bind == MPI_T_BIND_MPI_COMM);
    check_no_hints(info);
    OK(MPI_T_event_get_info(0, NULL, NULL, NULL, datatypes, places, &room, NULL, NULL, NULL, NULL, NULL));
    CHECK(datatypes[2] == MPI_COUNT && datatypes[3] == MPI_UNSIGNED_LONG_LONG && datatypes[4] == MPI_COUNT);
    CHECK(places[0] == 0 && places[1] == offsetof(struct elements, tag) && places[2] == offsetof(struct elements, bytes));
    CHECK(places[3] == offsetof(struct elements, context) && places[4] == offsetof(struct elements, id));
    CHECK(MPI_T_enum_get_info(names, &value, NULL, NULL) == MPI_SUCCESS && value == 5);
    for (int i = 0; i < 5; i++) {
        length = 32;
        OK(MPI_T_enum_get_item(names, i, &value, name, &length));
        CHECK(value == i && !strcmp(name, elements[i]));
    }

    CHECK(MPI_T_event_handle_alloc(count, &comm, MPI_INFO_NULL, &registration) == MPI_T_ERR_INVALID_INDEX);
    MPI_Comm_dup(WORLD, &comm);
    copy = comm;
    MPI_Comm_free(&copy);
    CHECK(MPI_T_event_handle_alloc(0, &comm, MPI_INFO_NULL, &registration) == MPI_T_ERR_INVALID);
    OK(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_ENV, &registration));
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &info));
    check_no_hints(info);
    OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_ENV));
    OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, &info));
    check_no_hints(info);
    CHECK(MPI_T_event_register_callback(registration, (MPI_T_cb_safety)9, MPI_INFO_NULL, NULL, note) == MPI_T_ERR_INVALID);

    /* The end of the tool interface ends its registrations. */
    OK(MPI_T_event_register_callback(registration, NONE, MPI_INFO_NULL, "late", note));
    OK(MPI_T_finalize());
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, SELF, MPI_STATUS_IGNORE);
    start();
    CHECK(raised == 0 && MPI_T_event_handle_free(registration, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
}

static void ping_pong(MPI_Comm comm, int other, int rounds) {
    for (int i = 0; i < 2 * rounds; i++)
        if (i % 2 == rank)
            MPI_Send(data, 8, MPI_CHAR, other, 0, comm);
        else
            MPI_Recv(data, 8, MPI_CHAR, other, 0, comm, MPI_STATUS_IGNORE);
}

/* The communicator has the ranks in reverse, so the other's rank there is ours in the world. */
static void matching(void) {
    enum { BURST = 200 };
    MPI_Request requests[BURST];
    MPI_Count ids[BURST];
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    /* After this, the shortcuts would take every tiny message. */
    ping_pong(comm, rank, 200);
    MPI_Barrier(WORLD);
    start();
    note_category("matching", comm);
    CHECK(listening == 4);
    ping_pong(WORLD, !rank, 2);
    MPI_Barrier(comm);
    CHECK(raised == 0);
    for (int bytes = 8; bytes <= sizeof data; bytes *= 50) {
        MPI_Irecv(data, sizeof data, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests);
        MPI_Count id = next("receive_posted", MPI_ANY_SOURCE, MPI_ANY_TAG, sizeof data);
        MPI_Barrier(WORLD);
        char *sent = calloc(bytes, 1);
        MPI_Send(sent, bytes, MPI_CHAR, rank, 5, comm);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        CHECK(next("posted_matched", rank, 5, bytes) == id);

        MPI_Isend(sent, bytes, MPI_CHAR, rank, 6, comm, requests);
        MPI_Probe(rank, 6, comm, MPI_STATUS_IGNORE);
        id = next("message_unexpected", rank, 6, bytes);
        MPI_Recv(data, bytes, MPI_CHAR, rank, 6, comm, MPI_STATUS_IGNORE);
        CHECK(next("unexpected_matched", rank, 6, bytes) == id);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        free(sent);
    }
    for (int i = 0; i < BURST; i++) {
        MPI_Irecv(data + i, 1, MPI_CHAR, rank, i, comm, requests + i);
        ids[i] = next("receive_posted", rank, i, 1);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < BURST; i++)
        MPI_Send("x", 1, MPI_CHAR, rank, i, comm);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST; i++)
        CHECK(next("posted_matched", rank, i, 1) == ids[i] && (i == 0 || ids[i] != ids[i - 1]));
    while (listening > 0)
        OK(MPI_T_event_handle_free(registrations[--listening], NULL, NULL));
    MPI_Barrier(WORLD);
    ping_pong(comm, rank, 2);
    CHECK(raised == checked);
    MPI_Comm_free(&comm);
}

/* It runs without direct copies, so a long message streams after a CTS. */
static void protocols(void) {
    const int sizes[] = {8, 20000, sizeof data, 8};
    start();
    note_category("protocols", WORLD);
    for (int tag = 0; tag < 4; tag++)
        if (rank == 0)
            (tag < 3 ? MPI_Send : MPI_Ssend)(data, sizes[tag], MPI_CHAR, 1, tag, WORLD);
        else
            MPI_Recv(data, sizeof data, MPI_CHAR, 0, tag, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) {
        CHECK(next("send_short", 1, 0, 8) == -1 && next("send_eager", 1, 1, 20000) == -1);
        MPI_Count id = next("send_rendezvous", 1, 2, sizeof data);
        CHECK(next("rendezvous_cts_received", 1, 2, sizeof data) == id && next("rendezvous_send_ended", 1, 2, sizeof data) == id);
        id = next("send_rendezvous", 1, 3, 8);
        CHECK(next("rendezvous_fin_received", 1, 3, 8) == id && next("rendezvous_send_ended", 1, 3, 8) == id);
    } else {
        MPI_Count id = next("rendezvous_cts_sent", 0, 2, sizeof data);
        CHECK(next("rendezvous_receive_ended", 0, 2, sizeof data) == id);
        id = next("rendezvous_fin_sent", 0, 3, 8);
        CHECK(next("rendezvous_receive_ended", 0, 3, 8) == id);
    }
    CHECK(raised == checked);
}

/* It runs with four credits. */
static void credit(void) {
    MPI_Request requests[5];
    start();
    note_category("protocols", SELF);
    for (int i = 0; i < 5; i++)
        MPI_Isend(NULL, 0, MPI_INT, 0, i, SELF, requests + i);
    for (int i = 0; i < 4; i++)
        next("send_short", 0, i, 0);
    MPI_Count id = next("credit_wait", 0, 4, 0);
    CHECK(raised == checked);
    for (int i = 0; i < 4; i++)
        MPI_Recv(NULL, 0, MPI_INT, 0, i, SELF, MPI_STATUS_IGNORE);
    MPI_Wait(requests + 4, MPI_STATUS_IGNORE);
    CHECK(next("send_short", 0, 4, 0) == id && raised == checked);
    MPI_Recv(NULL, 0, MPI_INT, 0, 4, SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
}

struct tally {
    MPI_Count raised, dropped, freed;
    MPI_T_cb_safety safety;
};

static void count(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    struct tally *tally = state;
    tally->raised++, tally->safety = safety;
}

static void count_dropped(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *state) {
    CHECK(source == 0);
    ((struct tally *)state)->dropped += count;
}

static void count_freed(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    ((struct tally *)state)->freed++;
}

static void send_to_self(MPI_Comm comm) {
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
}

/* It causes its own event, and frees its registration when that has come twice. */
static void meddle(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    struct tally *tally = state;
    MPI_Count so_far = ++tally->raised;
    send_to_self(SELF);
    if (so_far == 3)
        OK(MPI_T_event_handle_free(registration, tally, count_freed));
    CHECK(tally->raised == so_far && tally->freed == 0);
}

static void callbacks(void) {
    struct tally plain = {0}, safe = {0}, meddler = {0};
    MPI_Comm comm = SELF;
    start();
    MPI_T_event_registration registration = listen_to("send_short", &comm, count, &plain);
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &safe, count));
    send_to_self(SELF);
    CHECK(plain.raised == 1 && safe.raised == 0);
    OK(MPI_T_event_register_callback(registration, NONE, MPI_INFO_NULL, NULL, NULL));
    send_to_self(SELF);
    CHECK(plain.raised == 1 && safe.raised == 1 && safe.safety == NONE);
    OK(MPI_T_event_handle_free(registration, &plain, count_freed));
    CHECK(plain.freed == 1 && MPI_T_event_set_dropped_handler(registration, count_dropped) == MPI_T_ERR_INVALID_HANDLE);

    listen_to("send_short", &comm, meddle, &meddler);
    send_to_self(SELF);
    CHECK(meddler.raised == 1);
    for (int i = 0; i < 4; i++)
        MPI_Barrier(SELF);
    CHECK(meddler.raised == 3 && meddler.freed == 1);
}

/* One call has more events than the queue holds. */
static void overflow(void) {
    enum { TOOLS = 128, RECEIVES = 600, HELD = 65536 / TOOLS };
    static struct tally tallies[TOOLS];
    static MPI_Request requests[RECEIVES];
    MPI_Comm comm = SELF;
    start();
    for (int i = 0; i < TOOLS; i++)
        OK(MPI_T_event_set_dropped_handler(listen_to("receive_posted", &comm, count, tallies + i), i % 2 ? count_dropped : NULL));
    for (int i = 0; i < RECEIVES; i++)
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, SELF, requests + i);
    MPI_Startall(RECEIVES, requests);
    for (int i = 0; i < RECEIVES; i++) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, SELF);
        MPI_Wait(requests + i, MPI_STATUS_IGNORE);
        MPI_Request_free(requests + i);
    }
    for (int i = 0; i < TOOLS; i++)
        CHECK(tallies[i].raised == HELD && tallies[i].dropped == (i % 2 ? RECEIVES - HELD : 0));
}

static struct tally unrestricted, restricted;

static int send_at_the_end(MPI_Comm comm, int key, void *value, void *state) {
    send_to_self(SELF);
    CHECK(restricted.raised == 0);
    return MPI_SUCCESS;
}

static void after_the_end(void) {
    int has_passed = restricted.raised == 1 && restricted.safety == MPI_T_CB_REQUIRE_MPI_RESTRICTED;
    MPI_T_event_handle_free(registrations[0], NULL, NULL);
    if (!has_passed || unrestricted.raised != 0 || unrestricted.dropped != 1)
        _exit(1);
}

/* The events of MPI_Finalize are raised when MPI is no longer there to be called. */
static void finalize(void) {
    MPI_Comm comm = SELF;
    int key;
    start();
    registrations[0] = listen_to("send_short", &comm, count, &unrestricted);
    OK(MPI_T_event_set_dropped_handler(registrations[0], count_dropped));
    MPI_T_event_registration other = listen_to("send_short", &comm, count, NULL);
    OK(MPI_T_event_register_callback(other, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_INFO_NULL, &restricted, count));
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_at_the_end, &key, NULL);
    MPI_Comm_set_attr(SELF, key, NULL);
    atexit(after_the_end);
}

/* Only rank 0's helper can end rank 1's send. */
static void helper(void) {
    MPI_Request request;
    start();
    if (rank == 0) {
        note_category("matching", WORLD);
        MPI_Irecv(data, 8, MPI_CHAR, 1, 3, WORLD, &request);
        MPI_Count id = next("receive_posted", 1, 3, 8);
        fclose(fopen("posted", "w"));
        while (access("sent", F_OK))
            usleep(1000);
        MPI_Count back = now();
        CHECK(raised == 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(next("posted_matched", 1, 3, 8) == id && seen[1].time < back);
    } else {
        while (access("posted", F_OK))
            usleep(1000);
        MPI_Ssend(data, 8, MPI_CHAR, 0, 3, WORLD);
        fclose(fopen("sent", "w"));
    }
}

static void count_alone(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    static atomic_int inside;
    static MPI_Count last;
    MPI_Count time;
    CHECK(inside++ == 0);
    OK(MPI_T_event_get_timestamp(instance, &time));
    CHECK(time >= last);
    last = time, raised++, inside--;
}

static void *send_many(void *comm) {
    for (int i = 0; i < 2000; i++)
        send_to_self(*(MPI_Comm *)comm);
    return NULL;
}

/* The communicators open further lanes after the tool has begun to listen. */
static void threads(void) {
    pthread_t threads[4];
    MPI_Comm comms[4];
    start();
    MPI_T_event_registration registration = listen_to("send_short", NULL, count_alone, NULL);
    for (int i = 0; i < 4; i++)
        MPI_Comm_dup(SELF, comms + i);
    raised = 0;
    for (int i = 0; i < 4; i++)
        pthread_create(threads + i, NULL, send_many, comms + i);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    OK(MPI_T_event_handle_free(registration, NULL, NULL));
    CHECK(raised == 8000);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(types), CASE(matching), CASE(protocols), CASE(credit), CASE(callbacks), CASE(overflow),
     CASE(finalize), CASE(helper), CASE(threads))
