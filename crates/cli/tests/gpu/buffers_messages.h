/* Contiguous messages. */

/* On both sides of the limits for short messages, eager ones and IPC, and longer than a chunk of staging. */
static const int LENGTHS[] = {0, 1, 13, 8193, 64 * KIB, 64 * KIB + 1, MIB + 3};

static void check_count(const MPI_Status *status, int bytes) {
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(count == bytes);
}

/* The message is there before its receive, which has room to spare. */
static void send_early(struct buffer out, struct buffer in, int bytes, int to, int from) {
    MPI_Request request;
    MPI_Status status;
    MPI_Isend(AT(out), bytes, MPI_BYTE, to, 0, WORLD, &request);
    MPI_Probe(from, 0, WORLD, &status);
    MPI_Recv(AT(in), bytes + 9, MPI_BYTE, from, 0, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_count(&status, bytes);
}

static void every_pair(void) {
    for (int from = 0; from < MEMORY_KINDS; from++)
        for (int to = 0; to < MEMORY_KINDS; to++) EACH(LENGTHS, i) {
            int bytes = LENGTHS[i];
            struct buffer out = new_buffer(from, bytes, (from + i) % 4 * 1001), in = new_buffer(to, bytes, i % 3 * 7);
            STEP("%d bytes from kind %d", bytes, from);
            ON_BOTH_SIDES pass_on(AT(out), AT(in), bytes);
            VERIFY(in), refill(out);
            ON_BOTH_SIDES send_early(out, in, bytes, NEXT, PREVIOUS);
            VERIFY(in);
            ON_BOTH_SIDES send_early(out, in, bytes, rank, rank);
            DROP(out), DROP(in);
        }
}

enum { SEND_MODES = 4 };

/* In the blocking, the nonblocking or the persistent form. */
static void send_in(int form, int mode, const void *data, int bytes) {
    __typeof__(MPI_Send) *const sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    __typeof__(MPI_Isend) *const starts[][SEND_MODES] = {
        {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == 0) sends[mode](data, bytes, MPI_BYTE, NEXT, 0, WORLD);
    else starts[form - 1][mode](data, bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
    if (form == 2) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == 2) MPI_Request_free(&request);
}

/* A persistent request must read its buffer at each start, and not before. */
static void restart(struct buffer out, struct buffer in, int bytes) {
    MPI_Request requests[SIDES][2];
    ON_BOTH_SIDES {
        MPI_Recv_init(AT(in), bytes, MPI_BYTE, PREVIOUS, 0, WORLD, &requests[side][0]);
        MPI_Send_init(AT(out), bytes, MPI_BYTE, NEXT, 0, WORLD, &requests[side][1]);
    }
    for (int round = 0; round < 3; round++) {
        refill(out);
        ON_BOTH_SIDES MPI_Startall(2, requests[side]), MPI_Waitall(2, requests[side], MPI_STATUSES_IGNORE);
        VERIFY(in);
    }
    ON_BOTH_SIDES MPI_Request_free(&requests[side][0]), MPI_Request_free(&requests[side][1]);
}

static void modes(void) {
    MPI_Request request;
    MPI_Message message;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EACH(LENGTHS, i) {
        int bytes = LENGTHS[i];
        struct buffer out = new_buffer(ON_DEVICE, bytes, 3), in = new_buffer(ON_DEVICE, bytes, 4096);
        for (int way = 0; way < 3 * SEND_MODES; way++) {
            STEP("%d bytes in form %d of mode %d", bytes, way % 3, way / 3);
            ON_BOTH_SIDES {
                MPI_Irecv(AT(in), bytes, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, &request);
                MPI_Barrier(WORLD);
                send_in(way % 3, way / 3, AT(out), bytes);
                /* The buffer is ours again, whether or not the message has arrived. */
                if (side == ACTUAL) refill(out);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
            VERIFY(in);
        }
        STEP("%d bytes, matched or restarted", bytes);
        ON_BOTH_SIDES {
            MPI_Isend(AT(out), bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
            MPI_Mprobe(PREVIOUS, 0, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(AT(in), bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        VERIFY(in);
        restart(out, in, bytes);
        DROP(out), DROP(in);
    }
}

/* Staging must not pin as much as it moves. */
static void long_messages(void) {
    enum { BYTES = 40 * MIB + 5 };
    const int kinds[][2] = {{ON_DEVICE, ON_DEVICE}, {ON_HOST, ON_DEVICE}, {ON_DEVICE, PINNED}, {IN_POOL, MANAGED}};
    EACH(kinds, i) {
        struct buffer data = new_buffer(kinds[i][rank], BYTES, 1 + 255 * i);
        STEP("from kind %d", kinds[i][0]);
        ON_BOTH_SIDES {
            if (rank == 0) MPI_Send(AT(data), BYTES, MPI_BYTE, 1, 0, WORLD);
            else MPI_Recv(AT(data), BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        DROP(data);
    }
    const struct stand_in *stand_in = dlsym(driver, "stand_in");
    long pinned = reading(LEVEL("gpu_pinned_bytes"));
    CHECK(pinned < BYTES && (!stand_in || (pinned <= stand_in->pinned_bytes && stand_in->pinned_bytes < BYTES)));
}

/* A partition is written only just before it is marked ready. The receiver divides the data differently. */
static void partitioned(void) {
    enum { PARTS = 6 };
    for (int turn = 0; turn < 2 * MEMORY_KINDS; turn++) {
        int each = turn % 2 ? 100 * KIB + 1 : 10;
        struct buffer data = new_buffer(turn / 2 * rank, PARTS * each, turn);
        struct buffer fresh = new_buffer(ON_HOST, PARTS * each, 0);
        STEP("turn %d", turn);
        MPI_Request requests[SIDES];
        ON_BOTH_SIDES {
            if (rank == 0) MPI_Psend_init(AT(data), PARTS, each, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &requests[side]);
            else MPI_Precv_init(AT(data), PARTS / 2, 2 * each, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &requests[side]);
        }
        for (int round = 0; round < 2; round++, refill(fresh)) ON_BOTH_SIDES {
            MPI_Start(&requests[side]);
            for (int part = PARTS - 1; part >= 0 && rank == 0; part--) {
                transfer(side ? data.kind : ON_HOST, AT(data) + part * each, fresh.twin + part * each, each);
                MPI_Pready(part, requests[side]);
            }
            for (int part = 0, flag; part < PARTS / 2 && rank == 1; part += flag)
                MPI_Parrived(requests[side], part, &flag);
            if (side == ACTUAL) VERIFY(data);
            MPI_Wait(&requests[side], MPI_STATUS_IGNORE);
        }
        ON_BOTH_SIDES MPI_Request_free(&requests[side]);
        DROP(data), discard(fresh);
    }
}

static void replace(void) {
    MPI_Request request;
    for (int kind = 0; kind < MEMORY_KINDS; kind++) EACH(LENGTHS, i) {
        struct buffer data = new_buffer(kind * rank, LENGTHS[i], i);
        STEP("%d bytes", LENGTHS[i]);
        ON_BOTH_SIDES
            MPI_Sendrecv_replace(AT(data), LENGTHS[i], MPI_BYTE, NEXT, 0, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        VERIFY(data);
        ON_BOTH_SIDES {
            MPI_Isendrecv_replace(AT(data), LENGTHS[i], MPI_BYTE, NEXT, 0, PREVIOUS, 0, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        DROP(data);
    }
}

/* The attached buffer is of every kind too. */
static void attached(void) {
    for (int kind = 0; kind < MEMORY_KINDS; kind++) EACH(LENGTHS, i) {
        int bytes = LENGTHS[i], room = bytes + MPI_BSEND_OVERHEAD, returned_room;
        void *space = allocate(kind, room), *returned;
        struct buffer out = new_buffer(i % 2 ? ON_DEVICE : kind + 1, bytes, 5), in = new_buffer(ON_DEVICE, bytes, 0);
        STEP("%d bytes through kind %d", bytes, kind);
        ON_BOTH_SIDES {
            MPI_Buffer_attach(space, room);
            MPI_Bsend(AT(out), bytes, MPI_BYTE, NEXT, 0, WORLD);
            if (side == ACTUAL) refill(out);
            MPI_Recv(AT(in), bytes, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Buffer_detach(&returned, &returned_room);
            CHECK(returned == space && returned_room == room);
        }
        DROP(out), DROP(in), release(kind, space);
    }
}

static void truncation(void) {
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        for (int i = 1; i < COUNT(LENGTHS); i++) {
            int bytes = LENGTHS[i], room = bytes / 2;
            struct buffer out = new_buffer(kind * rank, bytes, 1), in = new_buffer(kind * rank, bytes, 2);
            STEP("%d bytes", bytes);
            ON_BOTH_SIDES {
                MPI_Isend(AT(out), bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
                REFUSED(MPI_ERR_TRUNCATE, MPI_Recv(AT(in), room, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE));
                CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
            }
            DROP(out), DROP(in);
        }
}
