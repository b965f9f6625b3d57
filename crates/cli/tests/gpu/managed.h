/* With `-include managed.h`, a program's heap is managed memory. The real driver has no aliases, and this is the one
   kind of device memory that a program for the host can use as it is. */
#include "device.h"

static inline void *managed_zeroes(size_t bytes) { return memset(allocate(MANAGED, bytes + 1), 0, bytes); }

#define malloc(bytes) managed_zeroes(bytes)
#define calloc(count, size) managed_zeroes((size_t)(count) * (size))
#define free(memory) release(MANAGED, memory)
