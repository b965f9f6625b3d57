/* The little of CUDA's driver API that the cases need. It is loaded on demand, so building needs no CUDA. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { HOST_MEMORY = 1, DEVICE_MEMORY = 2 };

/* One side of a CUDA_MEMCPY3D. */
struct side {
    size_t x_bytes, y, z, level;
    int memory;
    void *host, *device, *array, *reserved;
    size_t pitch, height;
};

struct copy3d {
    struct side from, to;
    size_t width_bytes, height, depth;
};

#define FUNCTIONS(X)                                 \
    X(cuInit, unsigned)                              \
    X(cuDeviceGetCount, int *)                       \
    X(cuDeviceGet, int *, int)                       \
    X(cuDevicePrimaryCtxRetain, void **, int)        \
    X(cuCtxSetCurrent, void *)                       \
    X(cuCtxSynchronize, void)                        \
    X(cuMemAlloc_v2, void **, size_t)                \
    X(cuMemHostAlloc, void **, size_t, unsigned)     \
    X(cuMemFreeHost, void *)                         \
    X(cuMemcpyHtoD_v2, void *, const void *, size_t) \
    X(cuMemcpyDtoH_v2, void *, const void *, size_t) \
    X(cuMemcpyDtoD_v2, void *, const void *, size_t) \
    X(cuMemcpy3D_v2, const struct copy3d *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct {
    FUNCTIONS(DECLARE)
} driver;

#define CUDA(name, ...) succeed(#name, driver.name(__VA_ARGS__))

static void succeed(const char *name, int code) {
    if (!code) return;
    fprintf(stderr, "%s failed with CUDA error %d\n", name, code);
    exit(1);
}

static void *found(void *address) {
    if (address) return address;
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
}

/* Ranks take the devices in turn. */
static void start_context(int local_rank) {
    void *library = found(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL)), *context;
    int devices, device;
#define LOAD(name, ...) driver.name = found(dlsym(library, #name));
    FUNCTIONS(LOAD)
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &devices);
    CUDA(cuDeviceGet, &device, local_rank % devices);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
}
