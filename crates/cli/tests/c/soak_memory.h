/* Where buffers and windows lie. */

#ifdef DEVICE
#include "../gpu/device.h"

/* It has dice of its own, so that a seed means the same program as on the host. */
static enum memory_kind random_kind(void) {
    static atomic_int calls;
    struct dice dice = {derive(derive(seed, world_rank), calls++)};
    return one_in(&dice, 2) ? ON_DEVICE : below(&dice, MEMORY_KINDS);
}
#else
enum memory_kind { ON_HOST };

static enum memory_kind random_kind(void) { return ON_HOST; }

static void *allocate(enum memory_kind kind, size_t bytes) { return (void)kind, malloc(bytes); }

static void release(enum memory_kind kind, void *memory) { (void)kind, free(memory); }

static void transfer(enum memory_kind kind, void *to, const void *from, size_t bytes) {
    (void)kind, memcpy(to, from, bytes);
}
#endif
