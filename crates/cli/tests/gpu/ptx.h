/* An interpreter for the PTX of our kernels, so that tests run them where there is no GPU. It is thread-safe. */
#ifndef PTX_H
#define PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kernel;

/* Takes a module with one .entry, whose one parameter is an array of bytes. If it meets anything that it does not
 * know, it says so on stderr and returns NULL. The kernel is one block, which free() releases. */
struct kernel *ptx_load(const char *text);
const char *ptx_name(const struct kernel *);
size_t ptx_parameter_bytes(const struct kernel *);

/* Runs the threads one after another. `reach` turns a device address into a host one, or gives NULL.
 * That, or a misaligned access, ends the run with false. */
bool ptx_run(const struct kernel *, unsigned blocks, unsigned threads, const void *parameter,
             void *(*reach)(uint64_t address, size_t len));

#endif
