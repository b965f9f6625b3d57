/* GPU buffers in every family of calls, on the stand-in or on a real driver. cases.txt says how each case is run. */
#include <malloc.h>

#include "buffers.h"
#include "buffers_messages.h"
#include "buffers_datatypes.h"
#include "buffers_collectives.h"
#include "buffers_operations.h"
#include "buffers_windows.h"
#include "buffers_files.h"
#include "buffers_driver.h"
#include "buffers_paths.h"
#include "buffers_errors.h"
#include "buffers_streams.h"
#include "buffers_sums.h"

static const struct test_case CASES[] = {
    CASE(every_pair), CASE(modes), CASE(long_messages), CASE(partitioned), CASE(replace), CASE(attached),
    CASE(truncation), CASE(datatypes), CASE(bottom), CASE(packing), CASE(short_collectives), CASE(long_collectives),
    CASE(own_operations), CASE(local_bits), CASE(allreduce_bits), CASE(windows), CASE(atomics), CASE(idle_target),
    CASE(files), CASE(loaded_first), CASE(loaded_late), CASE(no_context), CASE(other_thread), CASE(late_writes),
    CASE(by_ipc), CASE(by_staging), CASE(by_kernels), CASE(without_kernels), CASE(pool), CASE(reused_address),
    CASE(many_mappings), CASE(switched_off), CASE(overrun), CASE(receive_overrun), CASE(freed), CASE(unmapped),
    CASE(unmapped_without_driver), CASE(failing_copy), CASE(failing_collective), CASE(loaded_by_path), CASE(queries),
    CASE(failing_request), CASE(failing_target), CASE(failing_checkpoint), CASE(one_arena), CASE(in_turns), CASE(faces),
    CASE(enqueued_order), CASE(exact_sums), CASE(failing_sum),
    CASE(enqueued_during_reduction), CASE(enqueued), CASE(enqueued_early), {NULL, NULL}};

int main(int argc, char **argv) {
    int provided;
    /* Keeping freed memory spares most of the page faults, which would take longer than the tests. */
    mallopt(M_MMAP_MAX, 0), mallopt(M_TRIM_THRESHOLD, 1 << 30);
    if (argc > 1 && !strcmp(argv[1], "loaded_first")) enter_context();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_T_init_thread(MPI_THREAD_SERIALIZED, &provided);
    run_case(argv, CASES);
    MPI_T_finalize();
    MPI_Finalize();
    return rank == 0 && puts("ok") < 0;
}
