/* Programs whose profiles and traces are known in advance. */
#include "check.h"
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE

static char data[1 << 20];

/* Rank 1 keeps the others waiting. */
static void straggler(void) {
    MPI_Barrier(WORLD);
    if (rank == 1)
        usleep(600000);
    MPI_Barrier(WORLD);
}

/* Each rank sends its right neighbour 1000 bytes for each rank up to itself, as many times as the argument says. */
static void ring(void) {
    for (int round = 0; round < atoi(words[2]); round++)
        MPI_Sendrecv(data, 250 * (rank + 1), MPI_INT, (rank + 1) % size, round, data + sizeof data / 2,
                     sizeof data / 2, MPI_BYTE, MPI_ANY_SOURCE, round, WORLD, IGNORE);
}

/* The length of each message says which it is. */
static void send_all(MPI_Comm comm, int peer) {
    MPI_Request request;
    usleep(20000);
    MPI_Send(data, 1, MPI_BYTE, peer, 0, comm);
    MPI_Ssend(data, 2, MPI_BYTE, peer, 7, comm);
    for (int len = 3; len <= 10; len++)
        MPI_Send(data, len, MPI_BYTE, peer, 0, comm);
    MPI_Send_init(data, 11, MPI_BYTE, peer, 0, comm, &request);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Startall(1, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
    MPI_Send(data, 12, MPI_BYTE, peer, 0, comm);
    MPI_Isend(data, 500000, MPI_BYTE, peer, 0, comm, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Send(data, 99, MPI_BYTE, MPI_PROC_NULL, 0, comm);
    REFUSED(MPI_ERR_TAG, MPI_Send(data, 99, MPI_BYTE, peer, -5, comm));
}

static void receive_all(MPI_Comm comm, int peer) {
    MPI_Request requests[2];
    MPI_Status status, statuses[2];
    MPI_Message message;
    int flag, index, count, indices[2];
#define POST(place, tag) MPI_Irecv(data + 100 * place, 100, MPI_BYTE, peer, tag, comm, &requests[place])
    POST(0, 0);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Recv(data, 100, MPI_BYTE, peer, 0, comm, IGNORE);
    MPI_Recv(data, 100, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    CHECK(status.MPI_SOURCE == peer && status.MPI_TAG == 7);
    /* The second of two like receives ends first. */
    POST(0, 0), POST(1, 0);
    MPI_Wait(&requests[1], IGNORE);
    MPI_Waitany(2, requests, &index, IGNORE);
    POST(0, 0), POST(1, MPI_ANY_TAG);
    MPI_Waitall(2, requests, statuses);
    POST(1, 0);
    MPI_Waitsome(2, requests, &count, indices, statuses);
    POST(1, 0);
    for (flag = 0; !flag;)
        MPI_Testany(2, requests, &index, &flag, IGNORE);
    MPI_Mprobe(peer, 0, comm, &message, IGNORE);
    MPI_Mrecv(data, 100, MPI_BYTE, &message, IGNORE);
    REFUSED(MPI_ERR_TRUNCATE, MPI_Recv(data, 1, MPI_BYTE, peer, 0, comm, IGNORE));
    MPI_Recv_init(data, 100, MPI_BYTE, peer, 0, comm, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Start(&requests[0]);
    for (flag = 0; !flag;)
        MPI_Test(&requests[0], &flag, IGNORE);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[0]);
    POST(0, 0);
    /* A pointer, since GCC takes the constant for an empty array. */
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    for (flag = 0; !flag;)
        MPI_Testall(2, requests, &flag, ignored);
    MPI_Recv_c(data, sizeof data, MPI_BYTE, peer, 0, comm, IGNORE);
    MPI_Recv(data, 100, MPI_BYTE, MPI_PROC_NULL, 0, comm, IGNORE);
}

/* From rank 0 to rank 1 of the world, in a communicator that numbers them the other way round. */
static void every_way(void) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_errhandler(reversed, MPI_ERRORS_RETURN);
    (rank == 0 ? send_all : receive_all)(reversed, rank);
}

static void one_sided(void) {
    MPI_Win window;
    void *base;
    MPI_Win_allocate(1000, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Put(data, 100, MPI_INT, 0, 0, 100, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void *converse(void *tag) {
    for (int round = 0, word = 0; round < 500; round++)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 1 - rank, (long)tag, 1 - rank, (long)tag, WORLD, IGNORE);
    return NULL;
}

static void threads(void) {
    pthread_t others[3];
    for (long tag = 0; tag < 3; tag++)
        pthread_create(&others[tag], NULL, converse, (void *)tag);
    for (int tag = 0; tag < 3; tag++)
        pthread_join(others[tag], NULL);
}

/* The argument names a communicator. */
static void named(void) {
    MPI_Comm_set_name(WORLD, words[2]);
    MPI_Sendrecv_replace(data, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, IGNORE);
}

/* After one message rank 0 waits for ever. Rank 1 is killed if there is an argument, and sleeps if not. */
static void stuck(void) {
    if (rank == 0) {
        MPI_Send(data, 5, MPI_BYTE, 1, 0, WORLD);
        MPI_Recv(data, 5, MPI_BYTE, 1, 0, WORLD, IGNORE);
    }
    MPI_Recv(data, 5, MPI_BYTE, 0, 0, WORLD, IGNORE);
    usleep(600000);
    puts("stuck");
    fflush(stdout);
    if (words[2])
        raise(SIGKILL);
    for (;;)
        pause();
}

static void polls(void) {
    for (int round = 0, flag; round < 200000; round++)
        MPI_Iprobe(0, 0, WORLD, &flag, IGNORE);
}

static long peak_kilobytes(int pid) {
    char line[200];
    long peak = -1;
    sprintf(line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

/* Each message has a new tag. Rank 0 prints its own peak of memory and its agent's. */
static void flood(void) {
    ring();
    if (rank == 0)
        printf("%ld %ld\n", peak_kilobytes(getpid()), peak_kilobytes(getppid()));
}

static int look_back(MPI_Comm comm, int key, void *value, void *state) {
    void *frames[64];
    int count = backtrace(frames, 64), found = 0;
    char **names = backtrace_symbols(frames, count);
    for (int frame = 0; frame < count; frame++)
        found |= strstr(names[frame], "MPI_Comm_delete_attr+") != NULL;
    CHECK(found);
    return MPI_Barrier(comm);
}

/* A callback finds the function that the program called on its stack, and calls MPI itself. */
static void callback(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, look_back, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_delete_attr(WORLD, key);
}

/* Tests find a line by the comment at its end. */
__attribute__((noinline)) static void total(double *value) {
    CHECK(!MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_SUM, WORLD)); /* in a wrapper */
}

static void delay(int late, int milliseconds) {
    MPI_Barrier(WORLD);
    if (rank == late)
        usleep(1000 * milliseconds);
}

/* Each of three ranks is late for calls of its own. */
static void latecomers(void) {
    MPI_Request requests[2];
    double value = 0;
    delay(2, 500);
    total(&value); /* first total */
    delay(1, 100);
    total(&value); /* second total */
    delay(1, 300);
    if (rank == 0) {
        MPI_Irecv(data, 8, MPI_BYTE, MPI_ANY_SOURCE, 2, WORLD, &requests[0]);
        MPI_Irecv(data + 8, 8, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &requests[1]);
        MPI_Waitall(2, requests, (MPI_Status[2]){0}); /* late sender */
    } else {
        MPI_Send(data, 8, MPI_BYTE, 0, rank, WORLD);
    }
    delay(0, 60);
    if (rank == 1)
        MPI_Ssend(data, 8, MPI_BYTE, 0, 0, WORLD); /* late receiver */
    if (rank == 0)
        MPI_Recv(data, 8, MPI_BYTE, 1, 0, WORLD, IGNORE);
    delay(2, 60);
    MPI_Ibarrier(WORLD, requests);
    MPI_Wait(requests, IGNORE); /* late start */
    delay(0, 60);
    if (rank == 0)
        MPI_Send(data, 8, MPI_BYTE, 2, 0, WORLD);
    if (rank == 2) {
        MPI_Probe(0, 0, WORLD, IGNORE); /* probe */
        MPI_Recv(data, 8, MPI_BYTE, 0, 0, WORLD, IGNORE);
    }
}

static void dawdle(void *in, void *out, int *count, MPI_Datatype *type) { usleep(200000); }

/* The call is slow although nobody is late. */
static void slow_operation(void) {
    MPI_Op op;
    MPI_Op_create(dawdle, 1, &op);
    MPI_Barrier(WORLD);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, op, WORLD); /* slow operation */
}

/* For two ranks. */
static void sizes(void) {
    MPI_Comm one, other;
    MPI_File file;
    MPI_Request request;
    int counts[] = {100, 100}, places[] = {0, 100};
    char *inbox = data + sizeof data / 2;
    MPI_Comm_dup(WORLD, &one); /* one */
    MPI_Comm_idup(WORLD, &other, &request); /* other */
    MPI_Wait(&request, IGNORE);
    for (int len = 2; len <= 200; len *= 10)
        MPI_Sendrecv(data, len, MPI_INT, 1 - rank, 0, inbox, len, MPI_INT, 1 - rank, 0, one, IGNORE);
    MPI_Bcast(data, 5000, MPI_INT, 0, other);
    MPI_Gather(rank ? data : MPI_IN_PLACE, 3 * rank, MPI_INT, inbox, 3 - 3 * rank, MPI_INT, 0, WORLD);
    MPI_Alltoallv(data, counts, places, MPI_INT, inbox, counts, places, MPI_INT, WORLD);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 300000 * rank, data, 300000, MPI_BYTE, IGNORE); /* file */
    MPI_File_close(&file);
}

/* The children are stragglers. */
static void parent(void) {
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){"straggler", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &children, (int[2]){0});
}

MAIN(MPI_THREAD_MULTIPLE, CASE(straggler), CASE(ring), CASE(every_way), CASE(one_sided), CASE(threads), CASE(named),
     CASE(stuck), CASE(polls), CASE(flood), CASE(callback), CASE(latecomers), CASE(slow_operation), CASE(sizes),
     CASE(parent))
