/* The stand-in's streams and events. Work runs as late as it may: when somebody waits for it, keeps asking for it,
   or has put a host function behind it. */
#include "driver.h"

enum { QUERIES_TO_FINISH = 3 };

/* The point at which a stream has done that many pieces of work. */
struct CUevent_st {
    CUstream stream;
    unsigned long count;
};

struct work {
    struct work *next;
    void (*run)(void *), *argument;
    bool is_host_function;
    /* If there is nothing to run, it waits for this. */
    struct CUevent_st awaited;
};

struct CUstream_st {
    CUstream next;
    struct work *first, *last;
    unsigned long queued, done, queries, host_functions;
    /* It takes turns with the default stream. */
    bool is_blocking;
};

/* It heads the list of all streams. */
static struct CUstream_st default_stream;
static pthread_cond_t host_function_ended = PTHREAD_COND_INITIALIZER;

static CUstream named(CUstream stream) { return stream && stream != CU_STREAM_LEGACY ? stream : &default_stream; }

static struct CUevent_st end_of(CUstream stream) { return (struct CUevent_st){stream, stream->queued}; }

static void append(CUstream stream, struct work work) {
    struct work *added = malloc(sizeof work);
    *added = work;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added, stream->queued++;
}

static void take_turn(CUstream stream) {
    if (stream->is_blocking && default_stream.first) append(stream, (struct work){.awaited = end_of(&default_stream)});
    for (CUstream other = default_stream.next; other && stream == &default_stream; other = other->next)
        if (other->is_blocking && other->first) append(stream, (struct work){.awaited = end_of(other)});
}

void enqueue(CUstream stream, void (*run)(void *), void *argument) {
    take_turn(stream = named(stream));
    append(stream, (struct work){.run = run, .argument = argument});
}

static void retire_first(CUstream stream) {
    struct work *work = stream->first;
    stream->first = work->next, stream->done++;
    free(work);
}

/* Runs work up to the point, unless a host function is in the way. */
static bool advance(struct CUevent_st point) {
    while (point.stream && point.stream->done < point.count) {
        struct work *work = point.stream->first;
        if (work->is_host_function || !advance(work->awaited)) return false;
        if (work->run) work->run(work->argument), free(work->argument);
        retire_first(point.stream);
    }
    return true;
}

static CUresult await(struct CUevent_st point) {
    while (!advance(point)) pthread_cond_wait(&host_function_ended, &lock);
    return health();
}

CUresult finish_stream(CUstream stream) {
    stream = named(stream);
    if (stream == &default_stream) take_turn(stream);
    return await(end_of(stream));
}

CUresult finish_all_streams(void) {
    for (CUstream stream = &default_stream; stream; stream = stream->next) await(end_of(stream));
    return health();
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(CONTEXT);
    REQUIRE(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    *stream = malloc(sizeof **stream);
    **stream = (struct CUstream_st){.next = default_stream.next, .is_blocking = flags != CU_STREAM_NON_BLOCKING};
    default_stream.next = *stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER_FOR(stream);
    return finish_stream(stream);
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER_FOR(stream);
    stream = named(stream);
    if (stream == &default_stream && !stream->first) take_turn(stream);
    bool is_done = !stream->first || (++stream->queries % QUERIES_TO_FINISH == 0 && advance(end_of(stream)));
    return is_done ? health() : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(CONTEXT);
    *event = calloc(1, sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER_FOR(stream);
    REQUIRE(event, CUDA_ERROR_INVALID_HANDLE);
    take_turn(stream = named(stream));
    *event = end_of(stream);
    return health();
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(INIT);
    REQUIRE(event, CUDA_ERROR_INVALID_HANDLE);
    return await(*event);
}

/* A stream has this thread for as long as it has host functions. */
static void *run_host_functions(void *argument) {
    CUstream stream = argument;
    is_in_host_function = true;
    pthread_mutex_lock(&lock);
    for (; stream->host_functions > 0; stream->host_functions--) {
        struct CUevent_st before = {stream, stream->done};
        struct work *work = stream->first;
        for (; !work->is_host_function; work = work->next) before.count++;
        await(before);
        pthread_mutex_unlock(&lock);
        work->run(work->argument);
        pthread_mutex_lock(&lock);
        retire_first(stream);
        pthread_cond_broadcast(&host_function_ended);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

OPTIONAL CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *argument) {
    ENTER_FOR(stream);
    pthread_t thread;
    take_turn(stream = named(stream));
    if (stream->host_functions == 0) {
        REQUIRE(!pthread_create(&thread, NULL, run_host_functions, stream), CUDA_ERROR_OUT_OF_MEMORY);
        pthread_detach(thread);
    }
    stream->host_functions++;
    append(stream, (struct work){.run = function, .argument = argument, .is_host_function = true});
    return CUDA_SUCCESS;
}
