/* The stand-in must be as awkward as it claims, or the tests on it prove little. This program uses no MPI. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "device.h"
#include "stand_in.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define HOST(pointer) ((uintptr_t)(pointer))

static char first_byte(CUdeviceptr address) {
    char byte;
    CU(cuMemcpyDtoH_v2, &byte, address, 1);
    return byte;
}

static CUdeviceptr filled(char value) {
    CUdeviceptr address = HOST(allocate(ON_DEVICE, 100));
    CU(cuMemsetD8_v2, address, value, 100);
    CU(cuCtxSynchronize);
    return address;
}

static void faults(CUdeviceptr address) {
    int status;
    if (fork() == 0) setrlimit(RLIMIT_CORE, &(struct rlimit){0}), _exit(*(volatile char *)(uintptr_t)address);
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void note_refusal(void *result) { *(CUresult *)result = TRY_CU(cuCtxSynchronize); }

static void lateness(void) {
    CUdeviceptr device = filled(1);
    CUstream one, other;
    CUevent event;
    CUresult result = CUDA_SUCCESS;
    char source = 2, seen = 0;
    CU(cuStreamCreate, &one, CU_STREAM_NON_BLOCKING);
    CU(cuStreamCreate, &other, CU_STREAM_NON_BLOCKING);
    CU(cuEventCreate, &event, 0);
    CU(cuMemcpyAsync, device, HOST(&source), 1, one);
    CU(cuEventRecord, event, one);
    CU(cuMemcpyAsync, HOST(&seen), device, 1, one);
    CU(cuStreamSynchronize, other);
    CHECK(TRY_CU(cuStreamQuery, one) == CUDA_ERROR_NOT_READY && first_byte(device) == 1);
    source = 3;
    CU(cuEventSynchronize, event);
    CHECK(first_byte(device) == 3 && seen == 0);
    CU(cuLaunchHostFunc, one, note_refusal, &result);
    CU(cuStreamSynchronize, one);
    CHECK(seen == 3 && result == CUDA_ERROR_NOT_PERMITTED);
    for (unsigned syncs = 0; syncs < 2; syncs++) {
        CU(cuPointerSetAttribute, &syncs, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device);
        CU(cuMemcpyHtoD_v2, device, &(char){4 + syncs}, 1);
        CU(cuMemcpyAsync, HOST(&seen), device, 1, one);
        CU(cuStreamSynchronize, one);
        CHECK(seen == (syncs ? 5 : 3));
    }
    CHECK(TRY_CU(cuMemcpyAsync, HOST(&seen), device + 99, 2, one) == CUDA_ERROR_INVALID_VALUE);
    faults(device);
    faults(HOST(&seen) | ALIAS_BIT);
}

static char aliased = 6;

static void export(int socket) {
    CUipcMemHandle handle;
    CUdeviceptr first = filled(7), unused;
    for (int turn = 0; turn < 3; turn++) {
        if (turn == 1) CU(cuMemFree_v2, first), CHECK(filled(8) == first);
        if (turn == 2) aliased = 9;
        CU(cuIpcGetMemHandle, &handle, turn == 2 ? HOST(&aliased) | ALIAS_BIT : first + 50);
        CHECK(TRY_CU(cuIpcOpenMemHandle_v2, &unused, handle, 1) == CUDA_ERROR_INVALID_CONTEXT);
        CHECK(write(socket, &handle, sizeof handle) == sizeof handle && read(socket, &unused, 1) == 1);
    }
}

static void import(int socket) {
    CUipcMemHandle handle;
    CUdeviceptr mapped, unused;
    for (int turn = 0; turn < 3; turn++) {
        CHECK(read(socket, &handle, sizeof handle) == sizeof handle);
        if (turn == 1) {
            CHECK(TRY_CU(cuIpcOpenMemHandle_v2, &unused, handle, 1) == CUDA_ERROR_ALREADY_MAPPED);
            CHECK(first_byte(mapped) == 7);
            CU(cuIpcCloseMemHandle, mapped);
        }
        CU(cuIpcOpenMemHandle_v2, &mapped, handle, 1);
        CHECK(first_byte(mapped + (turn == 2 ? HOST(&aliased) : 99)) == 7 + turn && write(socket, "", 1) == 1);
    }
}

int main(void) {
    CUdeviceptr address;
    int sockets[2], status;
    CHECK(TRY_CU(cuMemAlloc_v2, &address, 1) == CUDA_ERROR_NOT_INITIALIZED);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    if (fork() == 0) return close(sockets[1]), export(sockets[0]), 0;
    close(sockets[0]);
    CU(cuInit, 0);
    CHECK(TRY_CU(cuMemAlloc_v2, &address, 1) == CUDA_ERROR_INVALID_CONTEXT);
    enter_context();
    import(sockets[1]);
    CHECK(wait(&status) > 0 && status == 0);
    lateness();
    return puts("ok") < 0;
}
