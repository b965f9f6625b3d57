/* The stand-in's IPC. An exported allocation moves to a file of its own, which lives as long as any mapping of it.
   So a mapping that outlasts the allocation goes on showing the old bytes. */
#include "driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

union handle {
    CUipcMemHandle opaque;
    struct {
        struct origin origin;
        size_t bytes;
        /* The number of a file is reused, so the inode tells whether it is still the same. */
        ino_t inode;
        int file;
    };
};

static bool move_to_file(struct region *region) {
    int file = memfd_create("device", MFD_CLOEXEC);
    REQUIRE(file > 0, false);
    bool is_written = write(file, (void *)region->backing, region->bytes) == (ssize_t)region->bytes;
    void *shared = is_written ? map_pages(file, region->bytes) : NULL;
    if (!shared) return close(file), false;
    free((void *)region->backing);
    region->backing = (uintptr_t)shared, region->file = file;
    return true;
}

OPTIONAL CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    ENTER(CONTEXT);
    struct region *region = region_at(address);
    struct stat status = {0};
    REQUIRE(region && (region->kind == DEVICE || region->kind == ALIASES), CUDA_ERROR_INVALID_VALUE);
    /* Under Yama, this lets the launcher's other children read the aliases. */
    if (region->kind == ALIASES) prctl(PR_SET_PTRACER, getppid());
    else REQUIRE((region->file || move_to_file(region)) && !fstat(region->file, &status), CUDA_ERROR_OUT_OF_MEMORY);
    /* Field by field, so that the padding stays 0 and equal handles have equal bytes. */
    union handle made = {0};
    made.origin.pid = getpid(), made.origin.start = region->start, made.origin.id = region->id;
    made.bytes = region->bytes, made.inode = status.st_ino, made.file = region->file;
    *handle = made.opaque;
    return CUDA_SUCCESS;
}

static void *map_exported(const union handle *handle) {
    char path[64];
    struct stat status;
    sprintf(path, "/proc/%d/fd/%d", handle->origin.pid, handle->file);
    REQUIRE(!stat(path, &status) && status.st_ino == handle->inode, NULL);
    int file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(file >= 0, NULL);
    void *memory = map_pages(file, handle->bytes);
    close(file);
    return memory;
}

OPTIONAL CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags) {
    ENTER(CONTEXT);
    union handle handle = {opaque};
    struct origin origin = handle.origin;
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && origin.pid, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(origin.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(!stand_in.refuses_ipc, CUDA_ERROR_MAP_FAILED);
    for (struct region *old = regions; old < regions + region_count; old++) {
        CUdeviceptr start = old->origin.start, end = start + old->bytes;
        if (old->origin.pid != origin.pid || end <= origin.start || origin.start + handle.bytes <= start) continue;
        REQUIRE(old->origin.id == origin.id, CUDA_ERROR_ALREADY_MAPPED);
        old->opens++, *address = old->start;
        return CUDA_SUCCESS;
    }
    struct region mapping = {MAPPED, .bytes = handle.bytes, .origin = origin, .opens = 1};
    if (origin.start == ALIAS_BIT) {
        mapping.kind = MAPPED_ALIASES;
        for (mapping.start = ALIAS_BIT; region_at(mapping.start);) mapping.start += ALIAS_BYTES;
    } else {
        REQUIRE(mapping.start = free_address(handle.bytes), CUDA_ERROR_OUT_OF_MEMORY);
        REQUIRE(mapping.backing = (uintptr_t)map_exported(&handle), CUDA_ERROR_INVALID_HANDLE);
    }
    *address = add_region(mapping)->start;
    return CUDA_SUCCESS;
}

/* It waits for nothing, so work that still needs the mapping will fault. */
OPTIONAL CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER(CONTEXT);
    struct region *region = region_at(address);
    REQUIRE(region && region->start == address && region->opens, CUDA_ERROR_INVALID_VALUE);
    if (--region->opens) return CUDA_SUCCESS;
    if (region->kind == MAPPED) munmap((void *)region->backing, region->bytes);
    remove_region(region);
    return CUDA_SUCCESS;
}

bool read_exporter(const struct region *region, CUdeviceptr address, void *to, size_t bytes) {
    struct iovec here = {to, bytes}, there = {(void *)(uintptr_t)(address - region->start), bytes};
    return process_vm_readv(region->origin.pid, &here, 1, &there, 1, 0) == (ssize_t)bytes;
}

bool write_exporter(const struct region *region, CUdeviceptr address, const void *from, size_t bytes) {
    struct iovec here = {(void *)from, bytes}, there = {(void *)(uintptr_t)(address - region->start), bytes};
    return process_vm_writev(region->origin.pid, &here, 1, &there, 1, 0) == (ssize_t)bytes;
}
