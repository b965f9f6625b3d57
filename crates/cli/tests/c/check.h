/* What the C tests share. A program has cases, of which its first argument names one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
/* The command line. */
static char *program, **words;

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
/* The call must return an error of that class. */
#define REFUSED(class, call) CHECK(class_of(call) == (class))

static inline void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: rank %d: %s does not hold\n", file, line, rank, condition);
    exit(1);
}

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(function) {#function, function}

/* The list ends with an empty entry. */
static inline void run_case(char **argv, const struct test_case *cases) {
    program = argv[0], words = argv;
    for (CHECK(argv[1]); strcmp(cases->name, argv[1]); cases++)
        CHECK(cases[1].name);
    cases->run();
}

/* Defines main for these cases. Rank 0 of a job that was not spawned prints "ok" once all ranks have passed. */
#define MAIN(thread_level, ...)                                           \
    int main(int argc, char **argv) {                                     \
        int provided;                                                     \
        MPI_Comm spawner;                                                 \
        MPI_Init_thread(&argc, &argv, thread_level, &provided);           \
        MPI_Comm_rank(WORLD, &rank);                                      \
        MPI_Comm_size(WORLD, &size);                                      \
        MPI_Comm_get_parent(&spawner);                                    \
        CHECK(provided == thread_level);                                  \
        run_case(argv, (struct test_case[]){__VA_ARGS__, {NULL, NULL}});  \
        MPI_Finalize();                                                   \
        return rank == 0 && spawner == MPI_COMM_NULL && puts("ok") < 0;   \
    }
