/* What the stand-in for libcuda.so.1 offers to tests, beyond the real driver's interface. */
#pragma once
#include <stdatomic.h>

/* With this bit set, any host address is device memory: the host faults on it, and copies reach the original. */
#define ALIAS_BIT (1ull << 55)

/* It is exported as `stand_in`. */
struct stand_in {
    /* The asynchronous copy that counts this down to 0 fails. STAND_IN_FAILING_COPY gives its first value. */
    atomic_long failing_copy;
    /* No IPC handle can be opened. STAND_IN_REFUSES_IPC gives its first value. */
    atomic_long refuses_ipc;
    /* Calls that made or retained a context, and bytes pinned by cuMemHostRegister. */
    atomic_long contexts, pinned_bytes;
};
