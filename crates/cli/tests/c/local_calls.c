/* The local calls that have a shortcut. It takes an object only after some dozens of calls on it. */
#include "check.h"

#define OFTEN 200

static void on_each_communicator(void (*test)(MPI_Comm)) {
    MPI_Comm reversed;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    for (int i = 0; i < OFTEN; i++) {
        test(WORLD);
        test(MPI_COMM_SELF);
        test(reversed);
    }
    MPI_Comm stale = reversed;
    int number = 0;
    char room[8];
    MPI_Comm_free(&reversed);
    REFUSED(MPI_ERR_COMM, MPI_Comm_rank(stale, &number));
    REFUSED(MPI_ERR_COMM, MPI_Pack(&rank, 1, MPI_INT, room, sizeof room, &number, stale));
}

static void ask(MPI_Comm comm) {
    int own, members;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &members);
    CHECK(own == (comm == WORLD ? rank : comm == MPI_COMM_SELF ? 0 : size - 1 - rank));
    CHECK(members == (comm == MPI_COMM_SELF ? 1 : size));
    REFUSED(MPI_ERR_ARG, MPI_Comm_rank(comm, NULL));
    REFUSED(MPI_ERR_ARG, MPI_Comm_size(comm, NULL));
}

static void queries(void) {
    MPI_Datatype types[] = {MPI_DOUBLE, MPI_SHORT_INT, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    int wanted[] = {8, 6, 12, MPI_UNDEFINED}, bytes;
    on_each_communicator(ask);
    MPI_Type_vector(3, 1, 2, MPI_INT, &types[2]);
    MPI_Type_contiguous(1 << 30, MPI_INT, &types[3]);
    for (int i = 0; i < 4 * OFTEN; i++) {
        CHECK(MPI_Type_size(types[i % 4], &bytes) == MPI_SUCCESS && bytes == wanted[i % 4]);
        REFUSED(MPI_ERR_ARG, MPI_Type_size(types[i % 4], NULL));
    }
    MPI_Datatype stale = types[2];
    MPI_Type_free(&types[2]);
    MPI_Type_free(&types[3]);
    REFUSED(MPI_ERR_TYPE, MPI_Type_size(stale, &bytes));
}

static void pack(MPI_Comm comm) {
    int sent[] = {1, 2, 3}, received[4] = {0}, position = 0;
    char room[13], letter = 0;
    MPI_Pack("x", 1, MPI_CHAR, room, sizeof room, &position, comm);
    REFUSED(MPI_ERR_TRUNCATE, MPI_Pack(sent, 3, MPI_INT, room, sizeof room - 1, &position, comm));
    REFUSED(MPI_ERR_COUNT, MPI_Pack(sent, -1, MPI_INT, room, sizeof room, &position, comm));
    REFUSED(MPI_ERR_ARG, MPI_Pack(sent, 0, MPI_INT, room, -1, &position, comm));
    REFUSED(MPI_ERR_ARG, MPI_Pack(sent, 1, MPI_INT, room, sizeof room, &(int){-1}, comm));
    REFUSED(MPI_ERR_ARG, MPI_Pack(sent, 1, MPI_INT, room, sizeof room, NULL, comm));
    REFUSED(MPI_ERR_BUFFER, MPI_Pack(sent, 1, MPI_INT, NULL, sizeof room, &position, comm));
    REFUSED(MPI_ERR_BUFFER, MPI_Unpack(room, sizeof room, &position, NULL, 1, MPI_INT, comm));
    MPI_Pack(sent, 3, MPI_INT, room, sizeof room, &position, comm);
    CHECK(position == sizeof room);
    position = 0;
    MPI_Unpack(room, sizeof room, &position, &letter, 1, MPI_CHAR, comm);
    MPI_Unpack(room, sizeof room, &position, received, 1, MPI_INT, comm);
    MPI_Unpack(room, sizeof room, &position, received + 1, 3, MPI_INT, comm);
    CHECK(position == sizeof room && letter == 'x' && !memcmp(sent, received, sizeof sent) && !received[3]);
}

static void packing(void) { on_each_communicator(pack); }

enum { KEYS = 150 };
static int keys[KEYS];

/* Changes some attributes at random, and compares all with a model. */
static void change_attributes(MPI_Comm comm) {
    static char places[100], *models[3][KEYS];
    char **model = models[comm == WORLD ? 0 : comm == MPI_COMM_SELF ? 1 : 2], *value;
    int is_set;
    for (int turn = 0; turn < 5; turn++) {
        int i = rand() % KEYS;
        model[i] = rand() % 4 ? places + rand() % sizeof places : NULL;
        if (model[i]) MPI_Comm_set_attr(comm, keys[i], model[i]);
        else MPI_Comm_delete_attr(comm, keys[i]);
    }
    for (int i = 0; i < KEYS; i++) {
        value = NULL;
        MPI_Comm_get_attr(comm, keys[i], &value, &is_set);
        CHECK(is_set == (model[i] != NULL) && value == model[i]);
    }
    REFUSED(MPI_ERR_ARG, MPI_Comm_get_attr(comm, keys[0], &value, NULL));
    REFUSED(MPI_ERR_ARG, MPI_Comm_get_attr(comm, keys[0], NULL, &is_set));
    REFUSED(MPI_ERR_KEYVAL, MPI_Comm_get_attr(comm, MPI_KEYVAL_INVALID, &value, &is_set));
}

static void attributes(void) {
    int is_set;
    void *value;
    for (int i = 0; i < KEYS; i++)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
    on_each_communicator(change_attributes);
    for (int i = 0; i < KEYS; i++) {
        int stale = keys[i];
        MPI_Comm_delete_attr(WORLD, keys[i]);
        MPI_Comm_delete_attr(MPI_COMM_SELF, keys[i]);
        MPI_Comm_free_keyval(&keys[i]);
        REFUSED(MPI_ERR_KEYVAL, MPI_Comm_get_attr(WORLD, stale, &value, &is_set));
    }
}

MAIN(MPI_THREAD_SINGLE, CASE(queries), CASE(packing), CASE(attributes))
