/* One thread frees handles that another is using. A call that has begun goes on, and a later one is refused. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

enum { KINDS = 6, ROUNDS = 40 };
static MPI_Comm comm;
static MPI_Datatype type;
static MPI_Group group;
static MPI_Info info;
static MPI_Op op;
static MPI_Win win;
static atomic_int uses;

static void keep(void *left, void *right, int *count, MPI_Datatype *type) {}

static int use(int kind) {
    int number, words[4] = {0};
    char name[MPI_MAX_OBJECT_NAME];
    switch (kind) {
    case 0: return MPI_Iprobe(0, 0, comm, &number, MPI_STATUS_IGNORE);
    case 1: return MPI_Pack(words, 1, type, words + 2, 8, (int[]){0}, WORLD);
    case 2: return MPI_Group_compare(group, group, &number);
    case 3: return MPI_Info_set(info, "key", "value");
    case 4: return MPI_Reduce_local(words, words + 1, 1, MPI_INT, op);
    default: return MPI_Win_get_name(win, name, &number);
    }
}

static void *use_until_refused(void *kind) {
    static const int classes[KINDS] = {MPI_ERR_COMM, MPI_ERR_TYPE, MPI_ERR_GROUP, MPI_ERR_INFO, MPI_ERR_OP, MPI_ERR_WIN};
    int code;
    while ((code = use(*(int *)kind)) == MPI_SUCCESS) uses++;
    REFUSED(classes[*(int *)kind], code);
    return NULL;
}

static void every_kind(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < ROUNDS; round++) {
        int kind = round % KINDS;
        pthread_t thread;
        MPI_Comm_dup(WORLD, &comm), MPI_Comm_group(WORLD, &group), MPI_Info_create(&info), MPI_Op_create(keep, 1, &op);
        MPI_Type_contiguous(2, MPI_INT, &type), MPI_Type_commit(&type), MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        uses = 0;
        pthread_create(&thread, NULL, use_until_refused, &kind);
        while (uses < 1 + 5 * round) sched_yield();
        MPI_Comm_free(&(MPI_Comm){comm}), MPI_Type_free(&(MPI_Datatype){type}), MPI_Group_free(&(MPI_Group){group});
        MPI_Info_free(&(MPI_Info){info}), MPI_Op_free(&(MPI_Op){op}), MPI_Win_free(&(MPI_Win){win});
        pthread_join(thread, NULL);
    }
}

static void *await_a_message(void *word) {
    MPI_Message message;
    uses = gettid();
    CHECK(MPI_Mprobe(1, 0, comm, &message, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Mrecv(word, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    return NULL;
}

static int is_asleep(int thread) {
    char path[64], state = 0;
    sprintf(path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'S';
}

static void under_a_probe(void) {
    int word = rank ? 42 : 0;
    pthread_t thread;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) {
        pthread_create(&thread, NULL, await_a_message, &word);
        while (!uses || !is_asleep(uses)) sched_yield();
        MPI_Comm_free(&(MPI_Comm){comm});
    }
    MPI_Barrier(WORLD);
    if (rank == 0) pthread_join(thread, NULL);
    else MPI_Send(&word, 1, MPI_INT, 0, 0, comm);
    CHECK(word == 42);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(every_kind), CASE(under_a_probe))
