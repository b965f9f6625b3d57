/* Exchanges of messages, in which the model knows which send each receive must match. */

/* A tag of an exchange belongs to one sender and thread, so MPI_ANY_SOURCE leaves no doubt there. */
enum { TAGS_PER_SENDER = 3, RACE_TAG = (MAX_THREADS + 1) * MAX_RANKS * TAGS_PER_SENDER, OPEN = -1 };

struct message {
    int from, to, tag, unit, elements;
    uint64_t key;
};

static void choose_data(struct team *team, struct message *message, int unit) {
    message->unit = unit;
    message->elements = random_bytes(&team->common, team->scale) / unit;
    message->key = roll(&team->common);
}

static int random_message_count(struct team *team) {
    return 1 + below(&team->common, team->scale > 14 ? 12 : one_in(&team->common, 4) ? 300 : 40);
}

static void check_envelope(const MPI_Status *status, MPI_Datatype type, const struct message *message) {
    int elements;
    MPI_Get_elements(status, type, &elements);
    if (status->MPI_SOURCE != message->from || status->MPI_TAG != message->tag || elements != message->elements)
        fail("got %d elements from %d with tag %d, but the model has %d from %d with tag %d", elements,
             status->MPI_SOURCE, status->MPI_TAG, message->elements, message->from, message->tag);
}

static void check_arrival(struct buffer *buffer, const MPI_Status *status, const struct message *message) {
    check_envelope(status, buffer->as.type, message);
    expect(buffer, 0, message->elements, message->key);
    verify("a receive", buffer);
    tallies[MESSAGES]++;
}

/* Waits for a message in one of four ways. It is a matched probe if there is a `handle`. */
static void probe(struct dice *own, int source, int tag, MPI_Comm comm, MPI_Message *handle, MPI_Status *status) {
    int found;
    if (!one_in(own, 4))
        handle ? MPI_Mprobe(source, tag, comm, handle, status) : MPI_Probe(source, tag, comm, status);
    else if (handle)
        while (MPI_Improbe(source, tag, comm, &found, handle, status), !found)
            sched_yield();
    else
        while (MPI_Iprobe(source, tag, comm, &found, status), !found)
            sched_yield();
}

/* An exchange is one sequence of all ranks' sends and receives. A rank waits for a step only if its partner comes
   earlier in that sequence, or next and on another rank. So nothing relies on buffering. */
struct step {
    bool is_send;
    enum { EXACT, ANY_SOURCE, ANY_TAG } pattern;
    struct message message;
    int partner;
    /* The rest is known only to the rank that takes the step. */
    struct buffer buffer;
    MPI_Request request;
    bool is_persistent, is_pending;
};

static int actor_of(const struct step *step) { return step->is_send ? step->message.from : step->message.to; }

static bool fits(const struct step *one, const struct step *other) {
    const struct message *a = &one->message, *b = &other->message;
    bool tags_fit = a->tag == b->tag || one->pattern == ANY_TAG || other->pattern == ANY_TAG;
    return one->is_send != other->is_send && a->from == b->from && a->to == b->to && tags_fit;
}

/* The model of matching: a new step pairs with the earliest open one that it fits. */
static void match(struct step *steps, int new) {
    for (int old = 0; old < new; old++)
        if (steps[old].partner == OPEN && fits(&steps[old], &steps[new])) {
            steps[old].partner = new, steps[new].partner = old;
            return;
        }
}

static void add_step(struct team *team, struct step *steps, int index, bool is_send, struct message message) {
    int pattern = is_send || one_in(&team->common, 2) ? EXACT : 1 + below(&team->common, team->sharer ? 1 : 2);
    choose_data(team, &message, random_unit(&team->common));
    steps[index] = (struct step){is_send, pattern, message, OPEN};
    match(steps, index);
}

/* Returns the number of steps, which is at most twice `openings`. */
static int plan_exchange(struct team *team, struct step *steps, int openings) {
    struct dice *dice = &team->common;
    /* Long bursts that nobody answers fill the queues and use up the credits. */
    int burst = 1 << below(dice, 7), patience = 1 << below(dice, 7), count = 0;
    struct message next = {0};
    bool is_send = true;
    for (int opened = 0; opened < openings; opened++) {
        if (opened == 0 || one_in(dice, burst)) {
            next.from = below(dice, team->size), next.to = below(dice, team->size);
            is_send = !one_in(dice, 3);
        }
        next.tag = (team->sharer * MAX_RANKS + next.from) * TAGS_PER_SENDER + below(dice, TAGS_PER_SENDER);
        add_step(team, steps, count++, is_send, next);
        struct step *old = &steps[one_in(dice, 2) ? count - 1 : below(dice, count)];
        if (one_in(dice, patience) && old->partner == OPEN)
            add_step(team, steps, count++, !old->is_send, old->message);
    }
    for (int planned = count, first = below(dice, count), i = 0; i < planned; i++)
        for (struct step *old = &steps[(first + i) % planned]; old->partner == OPEN;)
            add_step(team, steps, count++, !old->is_send, old->message);
    return count;
}

static const struct message *message_of(const struct step *steps, const struct step *step) {
    return step->is_send ? &step->message : &steps[step->partner].message;
}

static int source_of(const struct step *step) {
    return step->pattern == ANY_SOURCE ? MPI_ANY_SOURCE : step->message.from;
}

static int tag_of(const struct step *step) { return step->pattern == ANY_TAG ? MPI_ANY_TAG : step->message.tag; }

static void prepare_step(struct team *team, struct step *step, const struct message *message) {
    int spare = step->is_send || one_in(&team->own, 2) ? 0 : below(&team->own, 100);
    step->buffer = new_buffer(random_layout(&team->own, message->unit, message->elements + spare), 1);
    step->request = MPI_REQUEST_NULL;
    step->is_persistent = one_in(&team->own, 5);
    if (step->is_persistent && step->is_send) {
        (one_in(&team->own, 4) ? MPI_Ssend_init : MPI_Send_init)(ARGUMENTS(&step->buffer), message->to, message->tag,
                                                                 team->comm, &step->request);
        /* The request must keep its datatype alive. */
        forget(&step->buffer.as);
    } else if (step->is_persistent) {
        MPI_Recv_init(ARGUMENTS(&step->buffer), source_of(step), tag_of(step), team->comm, &step->request);
    }
}

static void finish_step(struct step *step, const struct message *message, const MPI_Status *status) {
    step->is_send ? verify("a send", &step->buffer) : check_arrival(&step->buffer, status, message);
    step->is_pending = false;
}

static void await_step(struct team *team, struct step *steps, struct step *step) {
    MPI_Status status;
    complete(&team->own, &step->request, &status);
    finish_step(step, message_of(steps, step), &status);
}

static void start_send(struct team *team, struct step *step, bool blocks) {
    const struct message *message = &step->message;
    bool is_synchronous = one_in(&team->own, 5);
    if (blocks) {
        (is_synchronous ? MPI_Ssend : MPI_Send)(ARGUMENTS(&step->buffer), message->to, message->tag, team->comm);
        finish_step(step, message, NULL);
    } else {
        (is_synchronous ? MPI_Issend : MPI_Isend)(ARGUMENTS(&step->buffer), message->to, message->tag, team->comm,
                                                  &step->request);
    }
}

static void start_receive(struct team *team, struct step *step, const struct message *message, bool blocks) {
    MPI_Status status;
    MPI_Message handle;
    bool probes = blocks && one_in(&team->own, 2), is_matched = probes && one_in(&team->own, 2);
    if (probes) {
        probe(&team->own, source_of(step), tag_of(step), team->comm, is_matched ? &handle : NULL, &status);
        check_envelope(&status, step->buffer.as.type, message);
        blocks = one_in(&team->own, 2);
    }
    if (is_matched && blocks)
        MPI_Mrecv(ARGUMENTS(&step->buffer), &handle, &status);
    else if (is_matched)
        MPI_Imrecv(ARGUMENTS(&step->buffer), &handle, &step->request);
    else if (blocks)
        MPI_Recv(ARGUMENTS(&step->buffer), source_of(step), tag_of(step), team->comm, &status);
    else
        MPI_Irecv(ARGUMENTS(&step->buffer), source_of(step), tag_of(step), team->comm, &step->request);
    if (blocks)
        finish_step(step, message, &status);
}

static void take_step(struct team *team, struct step *steps, int index) {
    struct step *step = &steps[index];
    bool may_block = step->partner < index ||
                     (step->partner == index + 1 && actor_of(&steps[step->partner]) != team->rank);
    bool blocks = may_block && !one_in(&team->own, 3);
    step->is_pending = true;
    if (step->is_send)
        provide(&step->buffer, 0, step->message.key);
    if (step->is_persistent)
        MPI_Start(&step->request);
    else if (step->is_send)
        start_send(team, step, blocks);
    else
        start_receive(team, step, message_of(steps, step), blocks);
    struct step *earlier = &steps[below(&team->own, index + 1)];
    if (earlier->is_pending && earlier->partner <= index)
        await_step(team, steps, earlier);
}

static void await_all_steps(struct team *team, struct step *steps, int count) {
    MPI_Request *requests = zeroes(count, sizeof *requests);
    MPI_Status *statuses = zeroes(count, sizeof *statuses);
    int *indices = zeroes(count, sizeof *indices), done;
    for (int i = 0; i < count; i++)
        requests[i] = steps[i].is_pending ? steps[i].request : MPI_REQUEST_NULL;
    if (one_in(&team->own, 2))
        while (MPI_Waitsome(count, requests, &done, indices, statuses), done != MPI_UNDEFINED)
            for (int i = 0; i < done; i++)
                finish_step(&steps[indices[i]], message_of(steps, &steps[indices[i]]), &statuses[i]);
    else {
        MPI_Waitall(count, requests, statuses);
        for (int i = 0; i < count; i++)
            if (steps[i].is_pending)
                finish_step(&steps[i], message_of(steps, &steps[i]), &statuses[i]);
    }
    free(requests), free(statuses), free(indices);
}

static void exchange(struct team *team) {
    int openings = random_message_count(team);
    struct step *steps = zeroes(2 * openings, sizeof *steps);
    int count = plan_exchange(team, steps, openings);
    for (int i = 0; i < count; i++)
        if (actor_of(&steps[i]) == team->rank)
            prepare_step(team, &steps[i], message_of(steps, &steps[i]));
    /* A further pass has new data, and starts the persistent requests again. */
    do {
        for (int i = 0; i < count; i++)
            steps[i].message.key = roll(&team->common);
        for (int i = 0; i < count; i++)
            if (actor_of(&steps[i]) == team->rank)
                take_step(team, steps, i);
        await_all_steps(team, steps, count);
    } while (one_in(&team->common, 3));
    for (int i = 0; i < count; i++) {
        if (steps[i].is_persistent)
            MPI_Request_free(&steps[i].request);
        free_buffer(&steps[i].buffer);
    }
    free(steps);
}
