/* The stand-in's allocations. Device addresses come from a range that the host may not touch. */
#include "driver.h"

#include <sys/mman.h>

#define DEVICE_BYTES (16ull << 30)
enum { ALIGNMENT = 512 };

struct region *regions;
size_t region_count;
static CUdeviceptr device_start;

bool set_up_memory(void) {
    void *range = mmap(NULL, DEVICE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    device_start = (uintptr_t)range;
    add_region((struct region){ALIASES, ALIAS_BIT, ALIAS_BYTES});
    return range != MAP_FAILED;
}

/* The index of the first region that ends after the address. */
static size_t first_after(CUdeviceptr address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].start + regions[middle].bytes > address) high = middle;
        else low = middle + 1;
    }
    return low;
}

struct region *region_at(CUdeviceptr address) {
    size_t index = first_after(address);
    return index < region_count && regions[index].start <= address ? &regions[index] : NULL;
}

struct region *add_region(struct region region) {
    static unsigned long long ids;
    size_t index = first_after(region.start);
    regions = realloc(regions, (region_count + 1) * sizeof region);
    memmove(&regions[index + 1], &regions[index], (region_count++ - index) * sizeof region);
    region.id = ++ids;
    regions[index] = region;
    return &regions[index];
}

void remove_region(struct region *region) {
    memmove(region, region + 1, (regions + --region_count - region) * sizeof *region);
}

/* The first fit, so that an address comes back as soon as it can. */
CUdeviceptr free_address(size_t bytes) {
    CUdeviceptr start = device_start;
    REQUIRE(bytes <= DEVICE_BYTES, 0);
    for (size_t i = first_after(start); i < region_count && regions[i].start < start + bytes; i++)
        start = (regions[i].start + regions[i].bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start + bytes <= device_start + DEVICE_BYTES ? start : 0;
}

bool is_addressable(CUdeviceptr address, size_t bytes) {
    const struct region *region = region_at(address);
    if (region) return bytes <= region->start + region->bytes - address;
    return address && address < ALIAS_BIT && address - device_start >= DEVICE_BYTES;
}

void *map_pages(int file, size_t bytes) {
    int flags = (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | MAP_POPULATE;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* These have mappings of their own, since a library may take all of the heap for plain memory. */
static bool is_on_host(enum kind kind) { return kind == MANAGED || kind == PINNED; }

static CUresult allocate(enum kind kind, CUdeviceptr *address, size_t bytes) {
    ENTER(CONTEXT);
    REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(free_address(bytes), CUDA_ERROR_OUT_OF_MEMORY);
    void *backing = is_on_host(kind) ? map_pages(-1, bytes) : malloc(bytes);
    REQUIRE(backing, CUDA_ERROR_OUT_OF_MEMORY);
    *address = is_on_host(kind) ? (uintptr_t)backing : free_address(bytes);
    add_region((struct region){kind, *address, bytes, .backing = (uintptr_t)backing});
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) { return allocate(DEVICE, address, bytes); }

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) { return allocate(POOL, address, bytes); }

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
    return allocate(MANAGED, address, bytes);
}

CUresult cuMemAllocHost_v2(void **address, size_t bytes) {
    CUdeviceptr start = 0;
    CUresult result = allocate(PINNED, &start, bytes);
    *address = (void *)(uintptr_t)start;
    return result;
}

/* `kinds` is a set of bits. */
static CUresult release(CUdeviceptr address, unsigned kinds) {
    struct region *region = region_at(address);
    REQUIRE(region && region->start == address && kinds >> region->kind & 1, CUDA_ERROR_INVALID_VALUE);
    if (region->file || is_on_host(region->kind)) munmap((void *)region->backing, region->bytes);
    else free((void *)region->backing);
    if (region->file) close(region->file);
    remove_region(region);
    return CUDA_SUCCESS;
}

/* The real one waits for the whole device too. */
CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(CONTEXT);
    finish_all_streams();
    return release(address, 1 << DEVICE | 1 << MANAGED | 1 << POOL);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER(CONTEXT);
    finish_stream(stream);
    return release(address, 1 << POOL);
}

CUresult cuMemFreeHost(void *address) {
    ENTER(CONTEXT);
    finish_all_streams();
    return release((uintptr_t)address, 1 << PINNED);
}

OPTIONAL CUresult cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) {
    ENTER(CONTEXT);
    CUdeviceptr start = (uintptr_t)host;
    REQUIRE(bytes > 0 && is_addressable(start, 0), CUDA_ERROR_INVALID_VALUE);
    /* There is always a region after it: the aliases. */
    REQUIRE(regions[first_after(start)].start >= start + bytes, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    add_region((struct region){REGISTERED, start, bytes, .backing = start});
    stand_in.pinned_bytes += bytes;
    return CUDA_SUCCESS;
}

static bool is_pinned(const struct region *region) { return region->kind == PINNED || region->kind == REGISTERED; }

OPTIONAL CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags) {
    ENTER(CONTEXT);
    const struct region *region = region_at((uintptr_t)host);
    REQUIRE(region && is_pinned(region) && flags == 0, CUDA_ERROR_INVALID_VALUE);
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address) {
    ENTER(INIT);
    const struct region *region = region_at(address);
    for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
#define ANSWER(name, type, value) \
    case CU_POINTER_ATTRIBUTE_##name: *(type *)values[i] = region ? (value) : 0; break
            ANSWER(CONTEXT, CUcontext, region->kind == POOL ? NULL : the_context);
            ANSWER(MEMORY_TYPE, unsigned, is_pinned(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
            ANSWER(SYNC_MEMOPS, unsigned, region->syncs_memops);
            ANSWER(BUFFER_ID, unsigned long long, region->id);
            ANSWER(IS_MANAGED, unsigned, region->kind == MANAGED);
            ANSWER(DEVICE_ORDINAL, int, 0);
            ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, region->kind == DEVICE || region->kind == ALIASES);
            ANSWER(RANGE_START_ADDR, CUdeviceptr, region->start);
            ANSWER(RANGE_SIZE, size_t, region->bytes);
        default: return CUDA_ERROR_INVALID_VALUE;
        }
    return CUDA_SUCCESS;
}

OPTIONAL CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(INIT);
    struct region *region = region_at(address);
    REQUIRE(region && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CUDA_ERROR_INVALID_VALUE);
    region->syncs_memops = *(const unsigned *)value;
    return CUDA_SUCCESS;
}
