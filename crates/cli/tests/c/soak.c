/* soak SEED ROUNDS: a random but correct MPI program. Every rank derives all of it from the seed, and so knows what
   each receive, collective and window must hold. Its output depends only on the arguments and the world's size.
   With -DDEVICE, its buffers and windows are in all the kinds of memory that CUDA has. */

/* Each of these uses those before it. */
#include "soak.h"
#include "soak_memory.h"
#include "soak_data.h"
#include "soak_messages.h"
#include "soak_races.h"
#include "soak_collectives.h"
#include "soak_windows.h"

/* How deeply communicators nest. */
enum { MAX_DEPTH = 2 };

static void act(struct team *team, int depth);

static void act_a_few_times(struct team *team, int depth) {
    for (int left = 1 + below(&team->common, 3); left > 0; left--)
        act(team, depth);
}

static void on_a_split(struct team *team, int depth) {
    int colours[MAX_RANKS], keys[MAX_RANKS], me = team->rank, rank = 0, size = 0;
    for (int kinds = 1 + below(&team->common, 3), i = 0; i < team->size; i++) {
        colours[i] = one_in(&team->common, 8) ? MPI_UNDEFINED : below(&team->common, kinds);
        keys[i] = below(&team->common, 4);
    }
    uint64_t key = roll(&team->common);
    MPI_Comm comm;
    MPI_Comm_split(team->comm, colours[me], keys[me], &comm);
    CHECK((comm == MPI_COMM_NULL) == (colours[me] == MPI_UNDEFINED));
    if (comm == MPI_COMM_NULL)
        return;
    for (int i = 0; i < team->size; i++)
        if (colours[i] == colours[me])
            size++, rank += keys[i] < keys[me] || (keys[i] == keys[me] && i < me);
    struct team part = team_of(comm, derive(key, colours[me]), team->scale);
    CHECK(part.rank == rank && part.size == size);
    act_a_few_times(&part, depth + 1);
    MPI_Comm_free(&comm);
}

static struct team duplicate(struct team *team) {
    MPI_Comm comm;
    MPI_Request request;
    if (one_in(&team->common, 4)) {
        MPI_Comm_idup(team->comm, &comm, &request);
        exchange(team);
        complete(&team->own, &request, MPI_STATUS_IGNORE);
    } else {
        MPI_Comm_dup(team->comm, &comm);
    }
    return team_of(comm, roll(&team->common), team->scale);
}

static void on_a_duplicate(struct team *team, int depth) {
    struct team twin = duplicate(team);
    act_a_few_times(&twin, depth + 1);
    MPI_Comm_free(&twin.comm);
}

static void *run_thread(void *argument) {
    struct team *team = argument;
    if (team->sharer) {
        exchange(team);
    } else {
        act_a_few_times(team, MAX_DEPTH - 1);
        MPI_Comm_free(&team->comm);
    }
    return NULL;
}

/* Each thread has a communicator of its own, or shares the team's. */
static void on_threads(struct team *team) {
    struct team teams[MAX_THREADS];
    int count = 2 + below(&team->common, MAX_THREADS - 1), sharers = below(&team->common, count + 1);
    for (int i = 0; i < count; i++) {
        teams[i] = i < sharers ? team_of(team->comm, roll(&team->common), team->scale) : duplicate(team);
        teams[i].sharer = i < sharers ? i + 1 : 0;
    }
    in_threads(run_thread, teams, count, sizeof *teams);
}

static void act(struct team *team, int depth) {
    switch (below(&team->common, depth == MAX_DEPTH ? 6 : depth == 0 && has_threads() ? 10 : 8)) {
    case 0:
    case 1: exchange(team); break;
    case 2: race(team); break;
    case 3:
    case 4: collectives(team); break;
    case 5: windows(team); break;
    case 6: on_a_split(team, depth); break;
    case 7: on_a_duplicate(team, depth); break;
    default: on_threads(team);
    }
}

static void on_comm_error(MPI_Comm *comm, int *code, ...) { (void)comm, fail_with_code(*code); }

static void on_window_error(MPI_Win *win, int *code, ...) { (void)win, fail_with_code(*code); }

int main(int argc, char **argv) {
    if (argc != 3)
        return fputs("usage: soak SEED ROUNDS\n", stderr), 2;
    seed = strtoull(argv[1], NULL, 10);
    int rounds = atoi(argv[2]), size, provided;
    /* A library takes other paths when it need not expect threads. */
    int level = derive(seed, -1) % 3 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(provided >= level && size <= MAX_RANKS);
    MPI_Errhandler comm_handler;
    MPI_Comm_create_errhandler(on_comm_error, &comm_handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, comm_handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, comm_handler);
    MPI_Win_create_errhandler(on_window_error, &window_handler);
    MPI_Op_create(compose_all, false, &composition);

    for (this_round = 0; this_round < rounds; this_round++) {
        struct dice dice = {derive(seed, this_round)};
        int scale = one_in(&dice, 8) ? 15 + below(&dice, 6) : 6 + below(&dice, 9);
        struct team world = team_of(MPI_COMM_WORLD, roll(&dice), scale);
        act(&world, 0);
    }

    long mine[TALLIES], totals[TALLIES];
    for (int i = 0; i < TALLIES; i++)
        mine[i] = tallies[i];
    MPI_Reduce(mine, totals, TALLIES, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Op_free(&composition);
    MPI_Errhandler_free(&window_handler);
    MPI_Errhandler_free(&comm_handler);
    MPI_Finalize();
    if (world_rank == 0)
        printf("seed %llu: %d rounds on %d ranks checked %ld messages, %ld collectives and %ld epochs\n", seed, rounds,
               size, totals[MESSAGES], totals[COLLECTIVES], totals[EPOCHS]);
    return 0;
}
