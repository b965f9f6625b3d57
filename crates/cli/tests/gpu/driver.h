/* What the parts of the stand-in driver share. It has one device with one context, and one lock around all of it.

       cc -shared -fPIC -pthread -Wl,-soname,libcuda.so.1 -o libcuda.so.1 driver_*.c ptx.c -lm

   With -DBASIC it hides all that a library can do without. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda.h"
#include "stand_in.h"

#ifdef BASIC
#define OPTIONAL __attribute__((visibility("hidden")))
#else
#define OPTIONAL
#endif

extern struct stand_in stand_in;

#pragma GCC visibility push(hidden)

/* driver_context.c */

extern pthread_mutex_t lock;
extern CUcontext const the_context;
extern __thread bool is_in_host_function;

enum need { INIT, CONTEXT };
CUresult admit(enum need need);
/* Work has touched memory that is not there. As on a GPU, the context is of no more use. */
void break_context(const char *culprit);
CUresult health(void);

static inline void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }

#define REQUIRE(condition, error) \
    if (!(condition)) return error
/* Begins a call. The lock is held until the function returns. */
#define ENTER(need)                                                   \
    CUresult refusal = admit(need);                                   \
    REQUIRE(!refusal, refusal);                                       \
    __attribute__((cleanup(unlock))) pthread_mutex_t *held = &lock;   \
    pthread_mutex_lock(held)
/* Only the default stream is found through the thread's context. */
#define ENTER_FOR(stream) ENTER((stream) && (stream) != CU_STREAM_LEGACY ? INIT : CONTEXT)

/* driver_memory.c */

/* The aliases of one process, which are one allocation. */
#define ALIAS_BYTES (1ull << 48)

struct region {
    enum kind { DEVICE, POOL, MANAGED, PINNED, REGISTERED, ALIASES, MAPPED, MAPPED_ALIASES } kind;
    CUdeviceptr start;
    size_t bytes;
    unsigned long long id;
    /* Where the bytes really are. For MAPPED_ALIASES that is an address of the exporter. */
    uintptr_t backing;
    bool syncs_memops;
    /* The file that backs DEVICE memory once it has been exported, or 0. */
    int file;
    /* What a mapping shows, and how often it is open. */
    struct origin {
        pid_t pid;
        CUdeviceptr start;
        unsigned long long id;
    } origin;
    int opens;
};

/* In the order of their addresses. Adding or removing one moves the others. */
extern struct region *regions;
extern size_t region_count;

bool set_up_memory(void);
struct region *region_at(CUdeviceptr address);
struct region *add_region(struct region region);
void remove_region(struct region *region);
/* The lowest free device address with that much room, or 0. */
CUdeviceptr free_address(size_t bytes);
/* Of the file, or of none if that is -1. NULL if there is no room. */
void *map_pages(int file, size_t bytes);
/* Whether the bytes lie within one allocation, or are the host's. */
bool is_addressable(CUdeviceptr address, size_t bytes);

/* driver_ipc.c */

/* Copies from or to MAPPED_ALIASES. */
bool read_exporter(const struct region *region, CUdeviceptr address, void *to, size_t bytes);
bool write_exporter(const struct region *region, CUdeviceptr address, const void *from, size_t bytes);

/* driver_streams.c */

/* Queues a call of `run` on `argument`, which is from malloc and is freed afterwards. */
void enqueue(CUstream stream, void (*run)(void *), void *argument);
/* These may give the lock up for a while. */
CUresult finish_stream(CUstream stream);
CUresult finish_all_streams(void);

#pragma GCC visibility pop
