/* Races: all ranks send at once, and threads take the messages from any source as they come. The model knows only
   each sender's order. */

struct race {
    MPI_Comm comm;
    struct message *messages;
    atomic_bool *has_arrived;
    int count, rank, unit, longest, threads;
    /* If not, a message's tag tells its place in `messages`. */
    bool has_one_tag;
    atomic_int unclaimed;
};

struct racer {
    struct race *race;
    struct dice own;
    /* For each sender, the place after that of the last message which this thread has got from it. */
    int next[MAX_RANKS];
};

/* Each message must come once, and after those that its sender sent earlier. */
static const struct message *identify(struct racer *racer, const MPI_Status *status) {
    struct race *race = racer->race;
    int from = status->MPI_SOURCE, place = status->MPI_TAG - RACE_TAG;
    CHECK(from >= 0 && from < MAX_RANKS);
    if (race->has_one_tag)
        for (place = racer->next[from]; place < race->count; place++)
            if (race->messages[place].from == from && race->messages[place].to == race->rank)
                break;
    CHECK(place >= racer->next[from] && place < race->count && race->messages[place].to == race->rank);
    CHECK(!atomic_exchange(&race->has_arrived[place], true));
    racer->next[from] = place + 1;
    return &race->messages[place];
}

static void *receive_race(void *argument) {
    enum { BATCH = 4 };
    struct racer *racer = argument;
    struct race *race = racer->race;
    struct buffer buffers[BATCH];
    for (int i = 0; i < BATCH; i++)
        buffers[i] = new_buffer(random_layout(&racer->own, race->unit, race->longest), 1);
    while (race->unclaimed > 0) {
        MPI_Request requests[BATCH];
        MPI_Status status;
        int posted = 0;
        for (int wanted = 1 + below(&racer->own, BATCH); posted < wanted && race->unclaimed-- > 0; posted++) {
            int tag = race->has_one_tag && one_in(&racer->own, 2) ? RACE_TAG : MPI_ANY_TAG;
            MPI_Message handle;
            if (one_in(&racer->own, 3)) {
                probe(&racer->own, MPI_ANY_SOURCE, tag, race->comm, &handle, &status);
                MPI_Imrecv(ARGUMENTS(&buffers[posted]), &handle, &requests[posted]);
            } else if (race->threads == 1 && one_in(&racer->own, 3)) {
                probe(&racer->own, MPI_ANY_SOURCE, tag, race->comm, NULL, &status);
                MPI_Irecv(ARGUMENTS(&buffers[posted]), status.MPI_SOURCE, status.MPI_TAG, race->comm,
                          &requests[posted]);
            } else {
                MPI_Irecv(ARGUMENTS(&buffers[posted]), MPI_ANY_SOURCE, tag, race->comm, &requests[posted]);
            }
        }
        for (int i = 0; i < posted; i++) {
            complete(&racer->own, &requests[i], &status);
            check_arrival(&buffers[i], &status, identify(racer, &status));
        }
    }
    for (int i = 0; i < BATCH; i++)
        free_buffer(&buffers[i]);
    return NULL;
}

static void plan_race(struct team *team, struct race *race) {
    struct dice *dice = &team->common;
    race->count = random_message_count(team), race->unit = random_unit(dice);
    race->threads = has_threads() && one_in(dice, 2) ? 1 + below(dice, MAX_THREADS) : 1;
    race->has_one_tag = race->threads == 1 && one_in(dice, 2);
    race->messages = zeroes(race->count, sizeof *race->messages);
    race->has_arrived = zeroes(race->count, sizeof *race->has_arrived);
    int favourite = below(dice, team->size);
    for (int i = 0; i < race->count; i++) {
        struct message *message = &race->messages[i];
        message->from = below(dice, team->size);
        message->to = one_in(dice, 2) ? favourite : below(dice, team->size);
        message->tag = race->has_one_tag ? RACE_TAG : RACE_TAG + i;
        choose_data(team, message, race->unit);
        race->unclaimed += message->to == team->rank;
        race->longest = message->elements > race->longest ? message->elements : race->longest;
    }
}

static void race(struct team *team) {
    struct race race = {.comm = team->comm, .rank = team->rank};
    plan_race(team, &race);
    struct step *sends = zeroes(race.count, sizeof *sends);
    for (int i = 0; i < race.count; i++)
        if (race.messages[i].from == team->rank) {
            sends[i] = (struct step){.is_send = true, .message = race.messages[i], .is_pending = true};
            sends[i].buffer = new_buffer(random_layout(&team->own, race.unit, race.messages[i].elements), 1);
            provide(&sends[i].buffer, 0, race.messages[i].key);
            start_send(team, &sends[i], false);
            forget(&sends[i].buffer.as);
        }
    struct racer racers[MAX_THREADS];
    for (int i = 0; i < race.threads; i++)
        racers[i] = (struct racer){&race, {roll(&team->own)}};
    in_threads(receive_race, racers, race.threads, sizeof *racers);
    await_all_steps(team, sends, race.count);
    for (int i = 0; i < race.count; i++)
        free_buffer(&sends[i].buffer);
    free(sends), free(race.messages), free(race.has_arrived);
    /* Otherwise the wildcards of a slow rank could catch what the others send next. */
    MPI_Barrier(team->comm);
}
