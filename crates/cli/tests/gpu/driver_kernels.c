/* The stand-in's kernels, which an interpreter of PTX runs. */
#include "driver.h"

#ifndef BASIC
#include <search.h>

#include "ptx.h"

enum { PAGE = 4096, MOST_THREADS = 1024 };

struct launch {
    const struct kernel *kernel;
    unsigned blocks, threads;
    _Alignas(16) char parameter[];
};

/* Another process's aliases cannot be mapped. A kernel works on copies of their pages, and what it has changed is
   written back at its end. */
struct page {
    CUdeviceptr start;
    char now[PAGE], before[PAGE];
};
static void *borrowed_pages;

static int by_start(const void *one, const void *other) {
    CUdeviceptr left = *(const CUdeviceptr *)one, right = *(const CUdeviceptr *)other;
    return (left > right) - (left < right);
}

static void *borrow(const struct region *region, CUdeviceptr address, size_t bytes) {
    CUdeviceptr start = address - address % PAGE;
    REQUIRE(address + bytes <= start + PAGE, NULL);
    struct page **found = tfind(&start, &borrowed_pages, by_start);
    if (!found) {
        struct page *page = malloc(sizeof *page);
        if (!read_exporter(region, page->start = start, page->now, PAGE)) return free(page), NULL;
        memcpy(page->before, page->now, PAGE);
        found = tsearch(page, &borrowed_pages, by_start);
    }
    return (*found)->now + address % PAGE;
}

static void give_back(void *argument) {
    struct page *page = argument;
    for (size_t first = 0, end; first < PAGE; first = end + 1) {
        for (end = first; end < PAGE && page->now[end] != page->before[end];) end++;
        if (end > first && !write_exporter(region_at(page->start), page->start + first, page->now + first, end - first))
            break_context("a kernel whose memory had gone");
    }
    free(page);
}

/* Pageable memory is out of a kernel's reach. */
static void *reach(uint64_t address, size_t bytes) {
    const struct region *region = region_at(address);
    REQUIRE(region && bytes <= region->start + region->bytes - address, NULL);
    if (region->kind == MAPPED_ALIASES) return borrow(region, address, bytes);
    return (void *)(uintptr_t)(region->backing + (address - region->start));
}

static void run_launch(void *argument) {
    const struct launch *launch = argument;
    if (!ptx_run(launch->kernel, launch->blocks, launch->threads, launch->parameter, reach))
        break_context(ptx_name(launch->kernel));
    tdestroy(borrowed_pages, give_back);
    borrowed_pages = NULL;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(CONTEXT);
    *module = (CUmodule)ptx_load(image);
    return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(CONTEXT);
    REQUIRE(module, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(!strcmp(name, ptx_name((struct kernel *)module)), CUDA_ERROR_NOT_FOUND);
    *function = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER(CONTEXT);
    const struct kernel *kernel = (struct kernel *)function;
    REQUIRE(kernel, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(blocks_x > 0 && blocks_x <= INT32_MAX && threads_x > 0 && threads_x <= MOST_THREADS && parameters,
            CUDA_ERROR_INVALID_VALUE);
    REQUIRE(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1 && !shared_bytes && !extra,
            CUDA_ERROR_NOT_SUPPORTED);
    struct launch *launch = malloc(sizeof *launch + ptx_parameter_bytes(kernel));
    *launch = (struct launch){kernel, blocks_x, threads_x};
    memcpy(launch->parameter, parameters[0], ptx_parameter_bytes(kernel));
    enqueue(stream, run_launch, launch);
    return CUDA_SUCCESS;
}
#endif
