/* Messages between cliques. */
#include <arpa/inet.h>
#include <linux/tcp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

#define LONG (3 << 20)
static char out[LONG], in[LONG];

static const char *TRANSPORTS[] = {"shm", "socket", "tcp", "fabric"};
static MPI_T_pvar_session session;
static MPI_T_pvar_handle handles[4][3];

/* From now on, counts the messages or bytes of every transport and protocol. */
static void start_counting(const char *unit) {
    const char *protocols[] = {"short", "eager", "rendezvous"};
    int provided, index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    for (int i = 0; i < 4 * 3; i++) {
        char name[64];
        sprintf(name, "%s_%s_%s", TRANSPORTS[i / 3], protocols[i % 3], unit);
        CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i / 3][i % 3], &count);
    }
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
}

static long counted(const char *transport) {
    unsigned long long sum = 0, value;
    for (int i = 0; i < 4 * 3; i++)
        if (!strcmp(TRANSPORTS[i / 3], transport)) {
            MPI_T_pvar_read(session, handles[i / 3][i % 3], &value);
            sum += value;
        }
    return sum;
}

/* The arguments are the network, and a letter for each rank's clique. */
static void carriers(void) {
    const char *network = words[2], *cliques = words[3];
    long mates = 0, each = 0;
    int members;
    MPI_Comm shared;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &members);
    for (int other = 0; other < size; other++)
        mates += cliques[other] == cliques[rank];
    CHECK(members == mates);

    start_counting("bytes");
    for (int length = 3; length <= LONG; each += length, length *= 4)
        for (int step = 0; step < size; step++) {
            int to = (rank + step) % size, from = (rank + size - step) % size;
            memset(out, rank + step, length);
            MPI_Sendrecv(out, length, MPI_CHAR, to, 0, in, length, MPI_CHAR, from, 0, WORLD, MPI_STATUS_IGNORE);
            memset(out, from + step, length);
            CHECK(!memcmp(in, out, length));
        }
    CHECK(counted("shm") == mates * each && counted(network) == (size - mates) * each);
    CHECK(counted("socket") + counted("tcp") + counted("fabric") == counted(network));
}

/* The messages that all ranks have sent over TCP since the last call. */
static long crossings(void) {
    static long before;
    long own = counted("tcp") - before, all;
    MPI_Allreduce(&own, &all, 1, MPI_LONG, MPI_SUM, WORLD);
    before = counted("tcp");
    return all;
}

/* It runs on two cliques of four. */
static void tiers(void) {
    double real = rank, sum;
    int whole = rank, total;
    start_counting("messages");
    MPI_Barrier(WORLD);
    CHECK(crossings() == 2);
    for (int root = 0; root < size; root++) {
        /* A longer one goes in segments. */
        MPI_Bcast(in, 1 << 17, MPI_CHAR, root, WORLD);
        CHECK(crossings() == 1);
        MPI_Reduce(&whole, &total, 1, MPI_INT, MPI_SUM, root, WORLD);
        CHECK(crossings() == 1 && (rank != root || total == 28));
    }
    MPI_Allreduce(&whole, &total, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(crossings() == 2 && total == 28);
    /* Reals must be added in rank order, so that goes only if the cliques are neighbours. */
    MPI_Allreduce(&real, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK((crossings() == 2) == !strcmp(words[2], "neighbours") && sum == 28);
}

/* Calls `visit` on each TCP socket that listens or does not, and returns their number. */
static int tcp_sockets(int listening, void (*visit)(int)) {
    int count = 0;
    for (int number = 0; number < 2048; number++) {
        int protocol, listens;
        socklen_t len = sizeof(int);
        if (getsockopt(number, SOL_SOCKET, SO_PROTOCOL, &protocol, &len) || protocol != IPPROTO_TCP) continue;
        getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &len);
        if (listens == listening && ++count && visit) visit(number);
    }
    return count;
}

static void no_sockets(void) {
    MPI_Alltoall(out, 1000, MPI_CHAR, in, 1000, MPI_CHAR, WORLD);
    CHECK(tcp_sockets(0, NULL) + tcp_sockets(1, NULL) == 0);
}

static void connect_once(void) {
    /* If both ranks dialled at once, the unanswered call might still be open. */
    if (rank == 0) MPI_Ssend(out, 0, MPI_CHAR, 1, 0, WORLD);
    else MPI_Recv(in, 0, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    CHECK(tcp_sockets(0, NULL) == 1);
    MPI_Barrier(WORLD);
}

static int watched;

/* The kernel lists the targets of each epoll descriptor. */
static void note_watched(int socket) {
    for (int number = 0; number < 64; number++) {
        char path[64], line[256];
        snprintf(path, sizeof path, "/proc/self/fdinfo/%d", number);
        FILE *info = fopen(path, "r");
        for (int target; info && fgets(line, sizeof line, info);)
            watched += sscanf(line, "tfd: %d", &target) == 1 && target == socket;
        if (info) fclose(info);
    }
}

static int watched_sockets(void) {
    watched = 0;
    tcp_sockets(0, note_watched);
    return watched;
}

/* A sleep in between starts the count again, so it takes as many tries as it needs. */
static void bounce_until_hidden(void) {
    for (int is_hidden = 0; !is_hidden;) {
        for (int round = 0; round < 200; round++)
            MPI_Sendrecv(out, 8, MPI_CHAR, !rank, 0, in, 8, MPI_CHAR, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        is_hidden = watched_sockets() == 0;
        MPI_Bcast(&is_hidden, 1, MPI_INT, 0, WORLD);
    }
}

static void favourite(void) {
    connect_once();
    bounce_until_hidden();
    /* Rank 0 sleeps sooner or later, and must be watching by then. */
    for (int is_watched = 0; !is_watched;) {
        if (rank == 1) usleep(50000), MPI_Send(out, 0, MPI_CHAR, 0, 0, WORLD);
        else MPI_Recv(in, 0, MPI_CHAR, 1, 0, WORLD, MPI_STATUS_IGNORE);
        is_watched = watched_sockets() > 0;
        MPI_Bcast(&is_watched, 1, MPI_INT, 0, WORLD);
    }
    /* It must also learn when a full socket has room again. */
    bounce_until_hidden();
    memset(out, 7, LONG);
    if (rank == 1) usleep(50000);
    for (int round = 0; round < 32; round++) {
        if (rank == 0) MPI_Send(out, LONG / 8, MPI_CHAR, 1, 0, WORLD);
        else MPI_Recv(in, LONG / 8, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(rank == 0 || !memcmp(in, out, LONG / 8));
}

static void all_dial_at_once(void) {
    enum { EACH = 20 };
    MPI_Request requests[EACH * size];
    int numbers[EACH], got;
    for (int i = 0; i < EACH * size; i++) {
        numbers[i / size] = i / size;
        MPI_Isend(&numbers[i / size], 1, MPI_INT, i % size, 0, WORLD, &requests[i]);
    }
    for (int i = 0; i < EACH * size; i++) {
        MPI_Recv(&got, 1, MPI_INT, i % size, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(got == i / size);
    }
    for (int i = 0; i < EACH * size; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    CHECK(tcp_sockets(0, NULL) == size - 1);
    MPI_Barrier(WORLD);
}

/* Rank 1 stays out of MPI for longer than the network's timeout: before the first word, and with its buffers full. */
static void slow_receiver(void) {
    enum { COUNT = 100, LENGTH = 400000 };
    for (int round = 0; round < 2; round++) {
        if (rank == 1) sleep(3);
        for (int i = 0; i < COUNT; i++)
            if (rank == 0) MPI_Send(out, LENGTH, MPI_CHAR, 1, 0, WORLD);
            else MPI_Recv(in, LENGTH, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Rank 0 waits outside MPI until rank 1 has received that many messages. */
static void meet_outside(int messages, const char *flag) {
    for (int i = 0; rank == 1 && i < messages; i++)
        MPI_Recv(in, 8, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) fclose(fopen(flag, "w"));
    while (access(flag, F_OK)) usleep(1000);
}

static void prompt_sends(void) {
    MPI_Request requests[6];
    for (int i = 0; rank == 0 && i < 100; i++)
        MPI_Send(out, 8, MPI_CHAR, 1, 0, WORLD);
    meet_outside(100, "blocking");
    MPI_Buffer_attach(in + 100, 1 << 20);
    for (int i = 0; rank == 0 && i < 100; i++)
        MPI_Bsend(out, 8, MPI_CHAR, 1, 0, WORLD);
    meet_outside(100, "buffered");
    for (int i = 0; rank == 0 && i < 6; i++)
        MPI_Isend(out, 8, MPI_CHAR, 1, 0, WORLD, &requests[i]);
    meet_outside(6, "halo");
    for (int i = 0; rank == 0 && i < 6; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static unsigned segments;

static void count_segments(int socket) {
    struct tcp_info info;
    socklen_t len = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &len);
    segments += info.tcpi_data_segs_out;
}

static void burst(void) {
    enum { COUNT = 2000 };
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++)
        if (rank == 0) MPI_Isend(out, 8, MPI_CHAR, 1, i, WORLD, &requests[i]);
        else MPI_Irecv(in + 8 * i, 8, MPI_CHAR, 0, MPI_ANY_TAG, WORLD, &requests[i]);
    MPI_Waitall(COUNT, requests, statuses);
    for (int i = 0; rank == 1 && i < COUNT; i++)
        CHECK(statuses[i].MPI_TAG == i);
    CHECK(tcp_sockets(0, count_segments) == 1 && segments < COUNT / 4);
    MPI_Barrier(WORLD);
}

static struct sockaddr_in door = {.sin_family = AF_INET};

static void note_door(int listener) {
    struct sockaddr_in6 address;
    socklen_t len = sizeof address;
    getsockname(listener, (void *)&address, &len);
    door.sin_port = address.sin6_port, door.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
}

/* Calls our own rank's port, says that, and lets the library look at it. */
static int stray(const void *bytes, size_t len) {
    int caller = socket(AF_INET, SOCK_STREAM, 0), flag;
    CHECK(connect(caller, (void *)&door, sizeof door) == 0 && send(caller, bytes, len, 0) == (ssize_t)len);
    for (int i = 0; i < 3; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    return caller;
}

static void strays(void) {
    enum { FLOOD = 300, GREETING = 96 };
    char hello[GREETING] = "rankwire\x63", reply[GREETING];
    int flag;
    CHECK(tcp_sockets(1, note_door) == 1);
    close(stray("GET / HTTP/1.1\r\n\r\n", 18));
    close(stray(hello, 20));
    /* This one has reset its connection by the time that it is accepted. */
    int hasty = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(hasty, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    CHECK(connect(hasty, (void *)&door, sizeof door) == 0 && write(hasty, "r", 1) == 1 && close(hasty) == 0);
    memset(out, 0xff, 50000);
    close(stray(out, 50000));
    /* Another version is told which one we speak. With ours and no secret, a caller gets no more. */
    for (int i = 0; i < 2; i++) {
        int caller = stray(hello, GREETING);
        while (recv(caller, reply, GREETING, MSG_DONTWAIT) < 0)
            MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE);
        CHECK(!memcmp(reply, hello, 8) && reply[8] != 0x63 && !memcmp(reply + 16, hello + 16, GREETING - 16));
        CHECK(recv(caller, reply, 1, 0) == 0);
        memcpy(hello, reply, 16);
        close(caller);
    }
    for (int i = 0; i < FLOOD; i++)
        stray(hello, i % 2);
    CHECK(tcp_sockets(0, NULL) <= FLOOD + 64 + 2 * size);
    MPI_Alltoall(out, 1000, MPI_CHAR, in, 1000, MPI_CHAR, WORLD);
}

static void strays_take_all_descriptors(void) {
    int ready[2], flag;
    CHECK(tcp_sockets(1, note_door) == 1 && socketpair(AF_UNIX, SOCK_STREAM, 0, ready) == 0);
    if (fork() == 0) {
        close(ready[0]);
        for (int i = 0; i < 100; i++) {
            int caller = socket(AF_INET, SOCK_STREAM, 0);
            CHECK(connect(caller, (void *)&door, sizeof door) == 0 && write(caller, "r", 1) == 1);
        }
        _exit(write(ready[1], "", 1) + read(ready[1], in, 1));
    }
    CHECK(read(ready[0], in, 1) == 1 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, 48}) == 0);
    for (int i = 0; i < 100; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    close(ready[0]);
}

/* More ranks call rank 0 than its kernel will queue while it computes. */
static void busy_root(void) {
    if (rank == 0) sleep(4);
    for (int from = 1; from < size; from++)
        if (rank == 0) MPI_Recv(in, 1, MPI_CHAR, from, 0, WORLD, MPI_STATUS_IGNORE);
        else if (rank == from) MPI_Send(out, 1, MPI_CHAR, 0, 0, WORLD);
}

/* Rank 1 runs the argument while rank 0's first call waits for it. */
static void cut_while_dialling(void) {
    if (rank == 0) MPI_Send(out, 1, MPI_CHAR, 1, 0, WORLD);
    CHECK(rank == 1 && sleep(1) == 0 && system(words[2]) == 0);
    pause();
}

static void check_freed_receive(void) {
    CHECK(rank == 0 || (in[0] == 7 && in[LONG - 1] == 7));
}

static void freed_requests(void) {
    MPI_Request request;
    memset(out, 7, LONG);
    MPI_Barrier(WORLD);
    /* The second of each has no partner. */
    for (int tag = 0; tag < 2; tag++) {
        if (rank == 0) usleep(50000), MPI_Isend(out, LONG, MPI_CHAR, 1, tag, WORLD, &request);
        else MPI_Irecv(in, LONG, MPI_CHAR, 0, 2 * tag, WORLD, &request);
        MPI_Request_free(&request);
    }
    atexit(check_freed_receive);
}

static void bad_buffer(void) {
    void *memory = mmap(NULL, 8192, rank ? PROT_WRITE : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rank == 0) MPI_Send(memory, 8192, MPI_CHAR, 1, 0, WORLD);
    else MPI_Recv(memory, 8192, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void start_session(void) {
    MPI_Session late;
    REFUSED(MPI_ERR_OTHER, MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &late));
}

static void late_session(void) {
    atexit(start_session);
}

/* If each stray held up the next caller, the client would give up. */
static void strays_at_a_port(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Info patience;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(tcp_sockets(1, note_door) == 1);
        for (int i = 0; i < 200; i++)
            stray(out, i % 50);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    MPI_Info_create(&patience);
    MPI_Info_set(patience, "timeout", "30");
    if (rank == 0) MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter);
    else usleep(200000), MPI_Comm_connect(port, patience, 0, MPI_COMM_SELF, &inter);
    CHECK(rank == 1 || tcp_sockets(0, NULL) <= 200 + 64);
    MPI_Comm_disconnect(&inter);
}

/* Rank 0 runs the argument once all have talked, and then all go on talking. */
static void talk_on(void) {
    MPI_Alltoall(out, 1000, MPI_CHAR, in, 1000, MPI_CHAR, WORLD);
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || system(words[2]) == 0);
    for (;;) MPI_Alltoall(out, 1000, MPI_CHAR, in, 1000, MPI_CHAR, WORLD);
}

/* The same, but rank 1 says nothing, and rank 0 waits for it on an idle connection. */
static void wait_on(void) {
    MPI_Barrier(WORLD);
    usleep(200000);
    CHECK(rank != 0 || system(words[2]) == 0);
    MPI_Recv(in, 1, MPI_CHAR, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void shut(int socket) {
    shutdown(socket, SHUT_RDWR);
}

static void drop(int socket) {
    close(socket);
}

/* Passes messages of every protocol round a ring, and checks them. `disturb` runs while they are under way. */
static void circulate(int steps, void (*disturb)(int step)) {
    enum { WINDOW = 6, MOST = LONG / sizeof(int) };
    static int sent[WINDOW][MOST], got[WINDOW][MOST];
    MPI_Request requests[2 * WINDOW];
    for (int step = 0; step < steps; step++) {
        int counts[WINDOW];
        for (int k = 0; k < WINDOW; k++) {
            counts[k] = MOST >> (step * WINDOW + k) * 7 % 20;
            for (int i = 0; i < counts[k]; i++) sent[k][i] = i * 31 + step * WINDOW + k;
            MPI_Irecv(got[k], counts[k], MPI_INT, (rank + size - 1) % size, 0, WORLD, &requests[k]);
            MPI_Isend(sent[k], counts[k], MPI_INT, (rank + 1) % size, 0, WORLD, &requests[WINDOW + k]);
        }
        disturb(step);
        /* What is sent again must not come from a buffer that the program has back. */
        for (int k = 0; k < WINDOW; k++)
            MPI_Wait(&requests[WINDOW + k], MPI_STATUS_IGNORE), memset(sent[k], 0, counts[k] * sizeof(int));
        for (int k = 0; k < WINDOW; k++) {
            MPI_Wait(&requests[k], MPI_STATUS_IGNORE);
            for (int i = 0; i < counts[k]; i++) CHECK(got[k][i] == i * 31 + step * WINDOW + k);
        }
    }
}

static void break_connections(int step) {
    for (int poll = 0, flag; poll < step % 7; poll++) MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    if (step % size == rank) tcp_sockets(0, shut);
}

static void breaks(void) {
    circulate(40, break_connections);
    /* The farewells need new connections too. */
    tcp_sockets(0, shut);
}

static void run_argument(int step) {
    CHECK(rank != 0 || step % 10 != 5 || system(words[2]) == 0);
}

/* Rank 0 runs the argument now and then, amid traffic. */
static void disturbed(void) {
    circulate(40, run_argument);
}

/* Rank 0 sends to rank 1 and gets from it, until the argument has cut that rank's host off. */
static void outlive_transfers(void) {
    MPI_Win exposed;
    MPI_Request request;
    MPI_Win_create(out, LONG, 1, MPI_INFO_NULL, WORLD, &exposed);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Win_set_errhandler(exposed, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, exposed);
    if (rank == 1) for (;;) MPI_Recv(in, LONG, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Get(in, LONG, MPI_CHAR, 1, 0, LONG, MPI_CHAR, exposed);
    CHECK(MPI_Win_flush(1, exposed) == MPI_SUCCESS);
    MPI_Isend(out, LONG, MPI_CHAR, 1, 0, WORLD, &request);
    for (int poll = 0, flag; poll < 20; poll++) usleep(500), MPI_Iprobe(1, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Get(in, LONG, MPI_CHAR, 1, 0, LONG, MPI_CHAR, exposed);
    CHECK(system(words[2]) == 0);
    CHECK(MPI_Win_flush(1, exposed) != MPI_SUCCESS && MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    puts("ok"), MPI_Finalize(), exit(0);
}

/* Rank 0 runs the argument while rank 1 waits at its port. */
static void late_accept(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    CHECK(rank != 0 || system(words[2]) == 0);
    (rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    MPI_Comm_disconnect(&other);
}

static MPI_Win window;

/* Puts into the next rank's window and gets it back. Amid one put, rank 1 breaks its connections or runs the argument. */
static void access_and_fail(int step) {
    int next = (rank + 1) % size, length = LONG >> step % 10;
    for (int i = 0; i < length; i++) out[i] = i % 251 + step;
    MPI_Put(out, length, MPI_CHAR, next, step, length, MPI_CHAR, window);
    if (rank == 1 && step == 10) CHECK(strcmp(words[2], "break") ? system(words[2]) == 0 : tcp_sockets(0, shut) > 0);
    MPI_Win_flush(next, window);
    MPI_Get(in, length, MPI_CHAR, next, step, length, MPI_CHAR, window);
    MPI_Win_flush(next, window);
    CHECK(!memcmp(in, out, length));
}

static void failing_fabric(void) {
    static char memory[LONG + 20];
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    circulate(20, access_and_fail);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* Rank 2 closes its door and its connections and lives on, so the launcher has nothing to say of it. */
static void broken_link(void) {
    int flag;
    MPI_Alltoall(out, 1, MPI_CHAR, in, 1, MPI_CHAR, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 2) {
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
        tcp_sockets(1, drop), tcp_sockets(0, shut);
        fclose(fopen("broken", "w")), pause();
    }
    if (rank == 0) MPI_Send(NULL, 0, MPI_CHAR, 2, 0, WORLD);
    while (access("broken", F_OK)) usleep(1000);
    for (int poll = 0; poll < 100; poll++) MPI_Iprobe(2, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 1, MPI_CHAR, 1 - rank, 0, in, 1, MPI_CHAR, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) puts("the others still talk"), fflush(stdout);
    MPI_Send(out, 1, MPI_CHAR, 2, 0, WORLD);
    puts("a send to the lost rank has succeeded"), fflush(stdout), pause();
}

MAIN(MPI_THREAD_SINGLE, CASE(carriers), CASE(tiers), CASE(no_sockets), CASE(all_dial_at_once), CASE(slow_receiver),
     CASE(prompt_sends), CASE(burst), CASE(strays), CASE(strays_take_all_descriptors), CASE(busy_root),
     CASE(cut_while_dialling), CASE(freed_requests), CASE(bad_buffer), CASE(late_session), CASE(strays_at_a_port),
     CASE(talk_on), CASE(wait_on), CASE(favourite), CASE(broken_link), CASE(breaks), CASE(disturbed), CASE(failing_fabric),
     CASE(outlive_transfers), CASE(late_accept))
