/* What collectives and reordered topologies send between four cliques of consecutive ranks. */
#include "check.h"

enum { HOSTS = 4, LONG = 1 << 16, MOST_RANKS = 64 };

static double in[LONG], out[LONG];
static MPI_T_pvar_session session;
static MPI_T_pvar_handle messages[3], bytes[3];

static void watch(const char *unit, MPI_T_pvar_handle handles[3]) {
    const char *protocols[] = {"short", "eager", "rendezvous"};
    for (int i = 0, index, count; i < 3; i++) {
        char name[64];
        snprintf(name, sizeof name, "tcp_%s_%s", protocols[i], unit);
        CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i], &count);
        MPI_T_pvar_start(session, handles[i]);
    }
}

static long long sent(MPI_T_pvar_handle handles[3]) {
    long long sum = 0, value;
    for (int i = 0; i < 3; i++) MPI_T_pvar_read(session, handles[i], &value), sum += value;
    return sum;
}

#define CROSSES(most, unit, call)                                                  \
    do {                                                                           \
        long long count = -sent(unit);                                             \
        call;                                                                      \
        count += sent(unit);                                                       \
        MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_LONG_LONG, MPI_SUM, WORLD);     \
        CHECK(count > 0 && count <= (long long)(most));                            \
    } while (0)

static void little_crosses(void) {
    int level, ones[MOST_RANKS], places[MOST_RANKS], block = LONG / size, pairs = HOSTS * (HOSTS - 1);
    long vector = (HOSTS - 1) * sizeof in;
    MPI_Datatype real = MPI_DOUBLE, whole = MPI_LONG;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    watch("messages", messages), watch("bytes", bytes);
    for (int i = 0; i < size; i++) ones[i] = 1, places[i] = i;
    /* The first round has no collective flags. */
    for (int round = 0; round < 2; round++) {
        CROSSES(2 * HOSTS, messages, MPI_Allreduce(out, in, 1, real, MPI_SUM, WORLD));
        CROSSES(HOSTS - 1, messages, MPI_Reduce(out, in, 1, real, MPI_SUM, size - 1, WORLD));
        CROSSES(2 * HOSTS, messages, MPI_Exscan(out, in, 1, real, MPI_SUM, WORLD));
        CROSSES(2 * HOSTS, messages, MPI_Reduce_scatter_block(out, in, 1, real, MPI_SUM, WORLD));
        CROSSES(HOSTS - 1, messages, MPI_Gatherv(out, 1, real, in, ones, places, real, 1, WORLD));
        CROSSES(HOSTS - 1, messages, MPI_Scatterv(out, ones, places, real, in, 1, real, 1, WORLD));
        CROSSES(pairs, messages, MPI_Alltoall(out, 1, real, in, 1, real, WORLD));
        CROSSES(pairs, messages, MPI_Alltoallv(out, ones, places, real, in, ones, places, real, WORLD));
        CROSSES(vector, bytes, MPI_Bcast(in, LONG, real, 1, WORLD));
        CROSSES(vector, bytes, MPI_Allgather(out, block, real, in, block, real, WORLD));
        CROSSES(vector, bytes, MPI_Reduce_scatter_block(out, in, block, whole, MPI_SUM, WORLD));
        CROSSES(2 * vector, bytes, MPI_Allreduce(out, in, LONG, whole, MPI_SUM, WORLD));
        CROSSES(2 * vector, bytes, MPI_Scan(out, in, LONG, whole, MPI_SUM, WORLD));
        /* A host of six has two partial sums. */
        CROSSES(3 * vector, bytes, MPI_Allreduce(out, in, LONG, real, MPI_SUM, WORLD));
    }
    MPI_T_finalize();
}

/* How many of all ranks' neighbours are on other hosts. It frees the communicator. */
static int strangers(MPI_Comm comm, int degree) {
    int host = rank / (size / HOSTS), hosts[4] = {host, host, host, host}, count = 0;
    MPI_Neighbor_allgather(&host, 1, MPI_INT, hosts, 1, MPI_INT, comm);
    for (int i = 0; i < degree; i++) count += hosts[i] != host;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    return count;
}

static void reordering(void) {
    MPI_Comm comm;
    int dims[] = {2, size / 2}, periods[] = {0, 0}, mapped, new_rank;
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &comm);
    CHECK(strangers(comm, 4) == size + 4);
    MPI_Cart_create(WORLD, 2, dims, periods, 1, &comm);
    MPI_Cart_map(WORLD, 2, dims, periods, &mapped);
    MPI_Comm_rank(comm, &new_rank);
    CHECK(mapped == new_rank && strangers(comm, 4) == 4 * (HOSTS - 1));

    /* Four rings, each of every fourth node. */
    int ends[MOST_RANKS], edges[MOST_RANKS][2], weights[] = {rank, rank + 1}, got[2][2], got_weights[2][2], two = 2;
    for (int i = 0; i < size; i++)
        ends[i] = 2 * i + 2, edges[i][0] = (i + HOSTS) % size, edges[i][1] = (i + size - HOSTS) % size;
    MPI_Graph_create(WORLD, size, ends, edges[0], 1, &comm);
    CHECK(strangers(comm, 2) == 0);
    MPI_Dist_graph_create(WORLD, 1, &rank, &two, edges[rank], (int[]){1, 1}, MPI_INFO_NULL, 1, &comm);
    CHECK(strangers(comm, 2) == 0);
    MPI_Dist_graph_create_adjacent(WORLD, 2, edges[rank], weights, 2, edges[rank], weights, MPI_INFO_NULL, 1, &comm);
    MPI_Comm_rank(comm, &new_rank);
    MPI_Dist_graph_neighbors(comm, 2, got[0], got_weights[0], 2, got[1], got_weights[1]);
    for (int way = 0; way < 2; way++)
        CHECK(!memcmp(got[way], edges[new_rank], sizeof *got) && got_weights[way][1] == new_rank + 1);
    CHECK(strangers(comm, 2) == 0);
}

MAIN(MPI_THREAD_SINGLE, CASE(little_crosses), CASE(reordering))
