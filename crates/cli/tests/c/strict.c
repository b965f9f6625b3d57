/* Mistakes that only -strict reports, and near misses that it must let pass. Three ranks run each. */
#include <pthread.h>

#include "check.h"

#define IGNORE MPI_STATUS_IGNORE

static int cells[64], more[64];
static MPI_Request requests[2];

static MPI_Win window_over(int *memory) {
    MPI_Win win;
    MPI_Win_create(memory, sizeof cells, sizeof *cells, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    return win;
}

static void end_of(MPI_Win win) {
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* Every second cell, from the first that is given. */
static MPI_Datatype alternate(void) {
    MPI_Datatype type;
    MPI_Type_vector(8, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void changed_send(void) {
    MPI_Send_init(cells, 9, MPI_INT, rank, 0, WORLD, requests);
    cells[4]++;
    MPI_Start(requests);
    cells[8] += rank == 1;
    MPI_Recv(more, 9, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Wait(requests, IGNORE);
    MPI_Request_free(requests);
}

static void changed_receive(void) {
    int flag;
    MPI_Irecv(cells, 9, MPI_INT, rank, 0, WORLD, requests);
    cells[0] += rank == 1;
    MPI_Test(requests, &flag, IGNORE);
    MPI_Send(more, 9, MPI_INT, rank, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

static void changed_collective(void) {
    MPI_Iallreduce(cells, more, 4, MPI_INT, MPI_SUM, WORLD, requests);
    cells[3] += rank == 1;
    MPI_Wait(requests, IGNORE);
}

static void changed_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_INT, 0, 0, 2, MPI_INT, win), cells[1]++;
    end_of(win);
}

static void receive_twice(int gap) {
    MPI_Datatype type = alternate();
    for (int i = 0; i < 2; i++) MPI_Irecv(cells + i * gap, 1, type, rank, i, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++) MPI_Send(more, 8, MPI_INT, rank, i, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&type);
}

static void overlap(void) { receive_twice(rank == 1 ? 14 : 1); }

static void forgotten(void) {
    MPI_Ibarrier(WORLD, requests);
    if (rank != 1) MPI_Wait(requests, IGNORE);
    MPI_Barrier(WORLD);
}

static void forgotten_after_a_session(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    forgotten();
    MPI_Session_finalize(&session);
}

static void ignored_error(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) MPI_Send(cells, 1, MPI_FLOAT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(cells, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void unlike_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_FLOAT, 0, 0, 2, MPI_INT, win);
    end_of(win);
}

static void unfinished_put(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Put(cells, 2, MPI_INT, 0, 0, 2, MPI_INT, win);
    MPI_Win_free(&win);
}

static void *ask_the_size(void *unused) { return MPI_Comm_size(WORLD, &size), unused; }

static void second_thread(void) {
    pthread_t thread;
    if (rank == 1) CHECK(!pthread_create(&thread, NULL, ask_the_size, NULL) && !pthread_join(thread, NULL));
}

static MPI_Datatype shared_type;

static void *go_on(void *unused) { return MPI_Ibarrier(WORLD, requests), MPI_Type_free(&shared_type), unused; }

/* It keeps rank 1's main thread in its collective while another goes on. */
static void let_another_in(void *in, void *inout, int *count, MPI_Datatype *type) {
    static pthread_t thread;
    if (rank == 1 && !thread) CHECK(!pthread_create(&thread, NULL, go_on, NULL) && !pthread_join(thread, NULL));
}

static void two_threads(void) {
    MPI_Op op;
    MPI_Op_create(let_another_in, 1, &op);
    MPI_Scan(cells, more, 1, shared_type = alternate(), op, WORLD);
    if (rank != 1) go_on(NULL);
    MPI_Wait(requests, IGNORE);
    MPI_Op_free(&op);
}

static void awaited_twice(void) {
    MPI_Ibarrier(WORLD, requests);
    requests[1] = rank == 1 ? requests[0] : MPI_REQUEST_NULL;
    MPI_Waitany(2, requests, &(int){0}, IGNORE);
}

static void leak(void) {
    for (int i = 0; i < 3 && rank == 1; i++) alternate();
}

static void conflict(void) {
    MPI_Win win = window_over(more);
    if (rank == 0) MPI_Put(cells, 2, MPI_INT, 1, 3, 2, MPI_INT, win);
    if (rank == 2) MPI_Get(cells, 2, MPI_INT, 1, 4, 2, MPI_INT, win);
    end_of(win);
}

static void own_conflict(void) {
    MPI_Win win = window_over(more);
    for (int i = 0; i < 2 && rank == 1; i++) MPI_Put(cells + i, 1, MPI_INT, 0, 5, 1, MPI_INT, win);
    end_of(win);
}

/* It prints whose message came first. */
static void race(void) {
    MPI_Status status;
    if (rank != 1) MPI_Send(cells, 1, MPI_INT, 1, 0, WORLD);
    for (int from = 0; from < 3 && rank == 1; from += 2) MPI_Probe(from, 0, WORLD, IGNORE);
    for (int i = 0; i < 2 && rank == 1; i++) {
        MPI_Recv(cells, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        if (i == 0) printf("first %d\n", status.MPI_SOURCE);
    }
}

/* Rank 1 alone takes its floats for the others' ints, in every way in which data is copied or packed. */
static void unlike_types(void) {
    static char room[256 + MPI_BSEND_OVERHEAD];
    MPI_Datatype type = rank == 1 ? MPI_FLOAT : MPI_INT;
    MPI_Comm side, inter;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(room, sizeof room);
    if (rank == 0) MPI_Bsend(cells, 2, MPI_INT, 1, 0, WORLD);
    if (rank == 1) REFUSED(MPI_ERR_TYPE, MPI_Recv(cells, 2, type, 0, 0, WORLD, IGNORE));
    if (rank < 2) REFUSED(MPI_ERR_TYPE, MPI_Sendrecv_replace(cells, 2, type, !rank, 0, !rank, 0, WORLD, IGNORE));

    MPI_Comm_split(WORLD, rank == 1, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank != 1, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int call = 0; call < 11; call++) {
        int code = call == 0   ? MPI_Bcast(cells, 2, type, 0, WORLD)
                   : call == 1 ? MPI_Gather(cells, 2, type, more, 2, type, 0, WORLD)
                   : call == 2 ? MPI_Scatter(cells, 2, type, more, 2, type, 0, WORLD)
                   : call == 3 ? MPI_Allgather(cells, 2, type, more, 2, type, WORLD)
                   : call == 4 ? MPI_Allgather(cells, 2, type, more, 2, type, inter)
                   : call == 5 ? MPI_Alltoall(MPI_IN_PLACE, 0, type, more, 2, type, WORLD)
                   : call == 6 ? MPI_Reduce(cells, more, 2, type, MPI_MAX, 0, WORLD)
                   : call == 7 ? MPI_Allreduce(cells, more, 2, type, MPI_MAX, WORLD)
                   : call == 8 ? MPI_Reduce_scatter_block(cells, more, 2, type, MPI_MAX, WORLD)
                   : call == 9 ? MPI_Scan(cells, more, 2, type, MPI_MAX, WORLD)
                               : MPI_Gather(cells, 2, type, more, 2, MPI_INT, 0, MPI_COMM_SELF);
        int is_refused = class_of(code) == MPI_ERR_TYPE;
        MPI_Allreduce(MPI_IN_PLACE, &is_refused, 1, MPI_INT, MPI_MAX, WORLD);
        if (rank == 0 && is_refused) printf("%d ", call);
    }
    MPI_Comm_free(&inter), MPI_Comm_free(&side);
}

static void other_buffers(void) {
    MPI_Comm ring;
    MPI_File file;
    MPI_Message message;
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){1}, 0, &ring);
    MPI_Iallreduce(cells, more, 4, MPI_INT, MPI_SUM, MPI_COMM_SELF, requests);
    more[0] += rank == 1;
    MPI_Wait(requests, IGNORE);
    if (rank == 1) {
        int counts[] = {2, 2}, starts[] = {0, 1};
        MPI_Neighbor_alltoallv(cells, counts, starts, MPI_INT, more, counts, starts, MPI_INT, ring);

        MPI_Recv_init(cells, 9, MPI_INT, 0, 0, ring, requests);
        MPI_Start(requests);
        cells[0]++;
        MPI_Test(requests, &(int){0}, IGNORE);
        MPI_Send(more, 9, MPI_INT, 0, 0, ring);
        MPI_Wait(requests, IGNORE);
        MPI_Request_free(requests);

        MPI_Psend_init(cells, 2, 4, MPI_INT, 0, 0, ring, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(more, 2, 4, MPI_INT, 0, 0, ring, MPI_INFO_NULL, &requests[1]);
        for (int is_wrong = 0; is_wrong < 2; is_wrong++) {
            MPI_Startall(2, requests);
            MPI_Pready(0, requests[0]);
            cells[is_wrong ? 3 : 4]++;
            MPI_Pready(1, requests[0]);
            if (is_wrong) MPI_Wait(&requests[0], IGNORE);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);

        MPI_File_open(ring, words[2], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_write_all_begin(file, cells, 4, MPI_INT);
        cells[2]++;
        MPI_File_write_all_end(file, cells, IGNORE);
        MPI_File_close(&file);

        MPI_Isend(cells, 1, MPI_INT, 0, 0, ring, requests);
        MPI_Request_free(requests);
        MPI_Mprobe(0, 0, ring, &message, IGNORE);
    }
    MPI_Comm_free(&ring);
}

static void misused_epochs(void) {
    MPI_Win win = window_over(more);
    if (rank == 1) MPI_Get(cells, 2, MPI_INT, 0, 0, 2, MPI_INT, win), cells[1]++;
    MPI_Win_fence(rank == 1 ? MPI_MODE_NOPUT : 0, win);
    if (rank == 0) MPI_Put(cells, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
    if (rank == 1) MPI_Rput(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win, requests), MPI_Wait(requests, IGNORE);
    MPI_Win_fence(0, win);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Accumulate(cells, 1, MPI_INT32_T, 0, 0, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_fence(rank == 1 ? MPI_MODE_NOSUCCEED : 0, win);
    MPI_Win_free(&win);
}

static void put_under(int lock, int cell, MPI_Win win) {
    MPI_Win_lock(lock, 0, 0, win);
    MPI_Put(cells, 1, MPI_INT, 0, cell, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
}

/* Ranks 1 and 2 put to the same cells of rank 0. Nothing orders those to cells 4 and 6. */
static void conflicts_in_other_epochs(void) {
    MPI_Win win;
    MPI_Group world, target, origins, one;
    MPI_Win_create(more, sizeof more, sizeof *more, MPI_INFO_NULL, WORLD, &win);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){0}, &target), MPI_Group_excl(world, 1, (int[]){0}, &origins);

    if (rank) put_under(MPI_LOCK_EXCLUSIVE, 1, win);
    for (int turn = 1; turn <= 2; turn++) {
        MPI_Barrier(WORLD);
        if (rank == turn) put_under(MPI_LOCK_SHARED, 2, win);
    }
    MPI_Barrier(WORLD);
    if (rank == 2) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    if (rank) put_under(MPI_LOCK_SHARED, 3, win);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank) put_under(MPI_LOCK_SHARED, 4, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

    for (int turn = 1; turn <= 2 && rank == 0; turn++) {
        MPI_Group_incl(world, 1, &turn, &one);
        MPI_Win_post(one, 0, win), MPI_Win_wait(win);
        MPI_Group_free(&one);
    }
    if (rank == 0) MPI_Win_post(origins, 0, win), MPI_Win_wait(win);
    for (int cell = 5; cell <= 6 && rank; cell++) {
        MPI_Win_start(target, 0, win);
        MPI_Put(cells, 1, MPI_INT, 0, cell, 1, MPI_INT, win);
        MPI_Win_complete(win);
    }
    MPI_Group_free(&world), MPI_Group_free(&target), MPI_Group_free(&origins);
    MPI_Win_free(&win);
}

/* The receives are posted before anybody sends. */
static void early_race(void) {
    for (int i = 0; i < 2 && rank == 1; i++) MPI_Irecv(cells + i, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    rank == 1 ? MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) : MPI_Send(cells, 1, MPI_INT, 1, 0, WORLD);
}

static void liberty(void) {
    MPI_Allreduce(cells, more, 1, rank == 1 ? MPI_FLOAT : MPI_INT, MPI_LOR, MPI_COMM_SELF);
}

static void allowed(void) {
    int flag = 0;
    receive_twice(1);

    /* Sends may share a buffer, which is the program's again once a status says so. */
    for (int i = 0; i < 2; i++) MPI_Isend(cells, 4, MPI_INT, rank, 0, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++) MPI_Recv(more, 4, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Wait(&requests[1], IGNORE);
    while (!flag) MPI_Request_get_status(requests[0], &flag, IGNORE);
    cells[0]++;
    MPI_Wait(requests, IGNORE);

    /* Nothing is done with a buffer for nobody. */
    MPI_Isend(cells, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    MPI_Allreduce(MPI_IN_PLACE, cells, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Wait(requests, IGNORE);

    MPI_File file;
    REFUSED(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));

    MPI_Win win = window_over(more);
    MPI_Accumulate(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Put(cells, 1, MPI_INT, 0, 1 + rank, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    for (int i = 0; i < 2; i++) cells[0]++, MPI_Put(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_Win_flush(0, win);
    MPI_Rget(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Put(cells, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_flush(0, win);
    MPI_Compare_and_swap(cells, &flag, &flag, MPI_INT, 0, 0, win);
    MPI_Win_unlock(0, win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_call_errhandler(win, MPI_ERR_ARG);
    MPI_Win_free(&win);
}

static void fatal(void) { MPI_Send(cells, 1, MPI_INT, rank == 1 ? size : MPI_PROC_NULL, 0, WORLD); }

MAIN(MPI_THREAD_FUNNELED, CASE(changed_send), CASE(changed_receive), CASE(changed_collective), CASE(changed_put),
     CASE(overlap), CASE(forgotten), CASE(ignored_error), CASE(unlike_put), CASE(unfinished_put), CASE(second_thread),
     CASE(leak), CASE(conflict), CASE(own_conflict), CASE(race), CASE(unlike_types), CASE(other_buffers),
     CASE(misused_epochs), CASE(conflicts_in_other_epochs), CASE(early_race), CASE(liberty),
     CASE(two_threads), CASE(awaited_twice), CASE(forgotten_after_a_session), CASE(allowed), CASE(fatal))
