/* The stand-in's copies. They look their addresses up, and read their source, only when they run. */
#include "driver.h"

struct copy {
    CUdeviceptr to, from;
    size_t width, height, to_pitch, from_pitch;
};

static bool is_valid(const struct copy *copy) {
    return is_addressable(copy->to, (copy->height - 1) * copy->to_pitch + copy->width) &&
           is_addressable(copy->from, (copy->height - 1) * copy->from_pitch + copy->width);
}

static void *backing_of(const struct region *region, CUdeviceptr address) {
    return (void *)(uintptr_t)(region ? region->backing + (address - region->start) : address);
}

static void run_copy(void *argument) {
    const struct copy *copy = argument;
    const struct region *target = region_at(copy->to), *source = region_at(copy->from);
    char *borrowed = source && source->kind == MAPPED_ALIASES ? malloc(copy->width) : NULL;
    bool is_well = is_valid(copy);
    for (size_t row = 0; row < copy->height && is_well; row++) {
        CUdeviceptr to = copy->to + row * copy->to_pitch, from = copy->from + row * copy->from_pitch;
        const void *bytes = borrowed ? borrowed : backing_of(source, from);
        if (borrowed) is_well = read_exporter(source, from, borrowed, copy->width);
        if (target && target->kind == MAPPED_ALIASES) is_well &= write_exporter(target, to, bytes, copy->width);
        else memmove(backing_of(target, to), bytes, copy->width);
    }
    free(borrowed);
    if (!is_well) break_context("a copy whose memory had gone");
}

static CUresult start(struct copy copy, CUstream stream) {
    if (copy.width == 0 || copy.height == 0) return CUDA_SUCCESS;
    REQUIRE(is_valid(&copy), CUDA_ERROR_INVALID_VALUE);
    enqueue(stream, run_copy, memcpy(malloc(sizeof copy), &copy, sizeof copy));
    return CUDA_SUCCESS;
}

static bool is_due_to_fail(void) { return stand_in.failing_copy > 0 && --stand_in.failing_copy == 0; }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT);
    REQUIRE(!is_due_to_fail(), CUDA_ERROR_ECC_UNCORRECTABLE);
    return start((struct copy){to, from, bytes, 1}, stream);
}

OPTIONAL CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *it, CUstream stream) {
    ENTER(CONTEXT);
    REQUIRE(!is_due_to_fail(), CUDA_ERROR_ECC_UNCORRECTABLE);
    REQUIRE(it->srcMemoryType == CU_MEMORYTYPE_UNIFIED && it->dstMemoryType == CU_MEMORYTYPE_UNIFIED,
            CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(it->srcPitch >= it->srcXInBytes + it->WidthInBytes && it->srcPitch <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(it->dstPitch >= it->dstXInBytes + it->WidthInBytes && it->dstPitch <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    CUdeviceptr to = it->dstDevice + it->dstY * it->dstPitch + it->dstXInBytes;
    CUdeviceptr from = it->srcDevice + it->srcY * it->srcPitch + it->srcXInBytes;
    return start((struct copy){to, from, it->WidthInBytes, it->Height, it->dstPitch, it->srcPitch}, stream);
}

OPTIONAL CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *it, CUstream stream) {
    ENTER(CONTEXT);
    const struct side_3d *to = &it->dst, *from = &it->src;
    for (const struct side_3d *side = from; side; side = side == from ? to : NULL)
        REQUIRE(side->MemoryType == CU_MEMORYTYPE_UNIFIED && side->Pitch >= it->WidthInBytes &&
                side->Height >= it->Height && !(side->XInBytes | side->Y | side->Z), CUDA_ERROR_INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    for (size_t plane = 0; plane < it->Depth && !result; plane++)
        result = start((struct copy){to->Device + plane * to->Height * to->Pitch,
                                     from->Device + plane * from->Height * from->Pitch, it->WidthInBytes, it->Height,
                                     to->Pitch, from->Pitch}, stream);
    return result;
}

/* Writes `from`, or else `value`, through the default stream. The call returns before the bytes have landed, unless
   the allocation asks otherwise. A pool may ask, but in vain. */
static CUresult write_behind(CUdeviceptr to, const void *from, int value, size_t bytes) {
    if (bytes == 0) return CUDA_SUCCESS;
    REQUIRE(region_at(to) && is_addressable(to, bytes), CUDA_ERROR_INVALID_VALUE);
    struct copy *copy = malloc(sizeof *copy + bytes), *staged = copy + 1;
    *copy = (struct copy){to, (uintptr_t)staged, bytes, 1};
    from ? memcpy(staged, from, bytes) : memset(staged, value, bytes);
    enqueue(NULL, run_copy, copy);
    return region_at(to)->syncs_memops && region_at(to)->kind != POOL ? finish_stream(NULL) : CUDA_SUCCESS;
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
    ENTER(CONTEXT);
    return write_behind(to, NULL, value, bytes);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    ENTER(CONTEXT);
    CUresult result = start((struct copy){to, from, bytes, 1}, NULL);
    return result ? result : finish_stream(NULL);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) { return cuMemcpy((uintptr_t)to, from, bytes); }

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER(CONTEXT);
    REQUIRE(is_addressable((uintptr_t)from, bytes), CUDA_ERROR_INVALID_VALUE);
    if (!region_at((uintptr_t)from)) return write_behind(to, from, 0, bytes);
    CUresult result = start((struct copy){to, (uintptr_t)from, bytes, 1}, NULL);
    return result ? result : finish_stream(NULL);
}
