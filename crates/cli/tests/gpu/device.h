/* Memory of every kind, from whichever libcuda.so.1 the loader finds. It is loaded at the first use and locally,
   as Python's packages load it. */
#pragma once
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda.h"

enum memory_kind { ON_DEVICE, ON_HOST, IN_POOL, MANAGED, PINNED, MEMORY_KINDS };

static void *driver;
static CUcontext context;

static inline void load_driver(void) {
    if (!driver && !(driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)))
        fprintf(stderr, "%s\n", dlerror()), _exit(1);
}

static inline void *driver_symbol(const char *name) {
    load_driver();
    void *symbol = dlsym(driver, name);
    if (!symbol) fprintf(stderr, "the driver has no %s\n", name), _exit(1);
    return symbol;
}

static inline void insist(CUresult result, const char *name) {
    if (result) fprintf(stderr, "%s failed with error %d\n", name, result), _exit(1);
}

#define TRY_CU(name, ...) ((__typeof__(name) *)driver_symbol(#name))(__VA_ARGS__)
#define CU(name, ...) insist(TRY_CU(name, __VA_ARGS__), #name)

static inline void make_context(void) {
    CUdevice device;
    CU(cuInit, 0);
    CU(cuDeviceGet, &device, 0);
    CU(cuDevicePrimaryCtxRetain, &context, device);
    CU(cuCtxSetCurrent, context);
}

/* Only the first thread keeps the context. The others borrow it, and so call MPI with none. */
static inline CUcontext enter_context(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUcontext before;
    pthread_once(&once, make_context);
    CU(cuCtxGetCurrent, &before);
    CU(cuCtxSetCurrent, context);
    return before;
}

static inline void *allocate(enum memory_kind kind, size_t bytes) {
    if (kind == ON_HOST) return malloc(bytes);
    CUcontext before = enter_context();
    CUdeviceptr address = 0;
    void *pinned = NULL;
    if (kind == ON_DEVICE) CU(cuMemAlloc_v2, &address, bytes);
    if (kind == IN_POOL) CU(cuMemAllocAsync, &address, bytes, NULL), CU(cuStreamSynchronize, NULL);
    if (kind == MANAGED) CU(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    if (kind == PINNED) CU(cuMemAllocHost_v2, &pinned, bytes);
    CU(cuCtxSetCurrent, before);
    return pinned ? pinned : (void *)(uintptr_t)address;
}

static inline void release(enum memory_kind kind, void *memory) {
    if (kind == ON_HOST || !memory) return free(memory);
    CUcontext before = enter_context();
    if (kind == PINNED) CU(cuMemFreeHost, memory);
    else if (kind == IN_POOL) CU(cuMemFreeAsync, (uintptr_t)memory, NULL), CU(cuStreamSynchronize, NULL);
    else CU(cuMemFree_v2, (uintptr_t)memory);
    CU(cuCtxSetCurrent, before);
}

/* Copies between the host and memory of that kind, in either direction, and waits until the bytes are there. */
static inline void transfer(enum memory_kind kind, void *to, const void *from, size_t bytes) {
    if (kind == ON_HOST || kind == PINNED || bytes == 0) return (void)memcpy(to, from, bytes);
    CUcontext before = enter_context();
    CU(cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes);
    CU(cuStreamSynchronize, NULL);
    CU(cuCtxSetCurrent, before);
}
