/* The stand-in's start, its context and its errors. */
#include "driver.h"

#include <stdio.h>
#include <unistd.h>

struct stand_in stand_in;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__thread bool is_in_host_function;

static struct CUctx_st {
    atomic_bool is_broken;
} primary;
CUcontext const the_context = &primary;

static atomic_bool is_initialised;
static __thread CUcontext current;

CUresult admit(enum need need) {
    REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(!is_in_host_function, CUDA_ERROR_NOT_PERMITTED);
    REQUIRE(need == INIT || current, CUDA_ERROR_INVALID_CONTEXT);
    return need == INIT ? CUDA_SUCCESS : health();
}

void break_context(const char *culprit) {
    if (!atomic_exchange(&primary.is_broken, true)) fprintf(stderr, "stand-in driver: %s has faulted\n", culprit);
}

CUresult health(void) { return primary.is_broken ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS; }

static long number(const char *variable) { return getenv(variable) ? atol(getenv(variable)) : 0; }

static void initialise(void) {
    stand_in.failing_copy = number("STAND_IN_FAILING_COPY");
    stand_in.refuses_ipc = number("STAND_IN_REFUSES_IPC");
    is_initialised = set_up_memory();
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    pthread_once(&once, initialise);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

OPTIONAL CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(result, value) error == value ? #result:
    *name = CUDA_RESULTS(NAME) NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(INIT);
    REQUIRE(ordinal == 0, CUDA_ERROR_INVALID_DEVICE);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(INIT);
    REQUIRE(device == 0, CUDA_ERROR_INVALID_DEVICE);
    stand_in.contexts++;
    *context = the_context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
    ENTER(INIT);
    REQUIRE(device == 0, CUDA_ERROR_INVALID_DEVICE);
    *flags = 0, *is_active = stand_in.contexts > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(INIT);
    *context = current;
    return CUDA_SUCCESS;
}

OPTIONAL CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(CONTEXT);
    *device = 0;
    return CUDA_SUCCESS;
}

/* Each process has a GPU of its own, unless STAND_IN_SHARED says otherwise. */
OPTIONAL CUresult cuDeviceGetUuid_v2(unsigned long long uuid[2], CUdevice device) {
    ENTER(INIT);
    uuid[0] = number("STAND_IN_SHARED") ? 0 : 2 * getpid(), uuid[1] = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(INIT);
    REQUIRE(!context || context == the_context, CUDA_ERROR_INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}

OPTIONAL CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(INIT);
    REQUIRE((context ? context : current) == the_context, CUDA_ERROR_INVALID_CONTEXT);
    *id = 1;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(CONTEXT);
    return finish_all_streams();
}
