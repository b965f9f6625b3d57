/* It spends its time in a restartable sequence, as tcmalloc does, until there is a file "finish". */
#include "check.h"
#include <sys/rseq.h>
#include <unistd.h>

/* Returns whether the thread went on in the sequence after the kernel had forgotten it. */
static int is_left_unguarded(struct rseq *area) {
    int result = 0;
    long turns = 1 << 20;
    __asm__ volatile(".pushsection .data; .balign 32; 1: .long 0, 0; .quad 2f, 3f - 2f, 4f; .popsection\n"
                     "lea 1b(%%rip), %%rax; mov %%rax, %[current]\n"
                     "2: dec %[turns]; jz 4f; cmpq $0, %[current]; jne 2b; mov $1, %[result]\n"
                     "3: jmp 4f; .long %c[signature]\n"
                     "4:"
                     : [result] "+r"(result), [turns] "+r"(turns), [current] "+m"(area->rseq_cs)
                     : [signature] "i"(RSEQ_SIG)
                     : "rax", "cc");
    return result;
}

static void spins(void) {
    CHECK(__rseq_size > 0);
    puts("running"), fflush(stdout);
    while (access("finish", F_OK))
        CHECK(!is_left_unguarded((struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset)));
}

MAIN(MPI_THREAD_SINGLE, CASE(spins))
