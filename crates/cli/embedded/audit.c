/* The loader's audit module (see rtld-audit(7)) by which mpiexec puts Rankwire under a program that
 * was built for MPICH or Open MPI. It answers every search for one of their libraries with our file of
 * that name. It also gives threads back the stack that its presence costs them.
 *
 * It uses no libc: a second copy in every process would cost time and thread-local storage. */
#define _GNU_SOURCE
#include <link.h>

#define MODULE "librankwire-audit.so"
#define OPEN_MPI "rankwire-openmpi/"
#define MAX_DIRECTORY 256 /* the loader takes no longer entry in LD_AUDIT */
#define RESERVE_TUNABLE "glibc.rtld.optional_static_tls="
#define COUNT(array) (sizeof array / sizeof *array)

static const struct library {
    char name[32], version[4], folder[20];
} libraries[] = {
    {"libmpi.so", ".12", ""},
    {"libmpicxx.so", ".12", ""},
    {"libmpich.so", ".12", ""},
    {"libmpichcxx.so", ".12", ""},
    {"libmpifort.so", ".12", ""},
    {"libmpichfort.so", ".12", ""},
    {"libmpi_abi.so", ".1", ""},
    {"libmpifort_abi.so", ".1", ""},
    {"libmpi.so", ".40", OPEN_MPI},
    {"libmpi_cxx.so", ".40", OPEN_MPI},
    {"libmpi_mpifh.so", ".40", OPEN_MPI},
    {"libmpi_usempif08.so", ".40", OPEN_MPI},
    {"libmpi_usempi_ignore_tkr.so", ".40", OPEN_MPI},
};
static char paths[COUNT(libraries)][MAX_DIRECTORY + 64];
/* Whether we have answered with one of Open MPI's libraries, and whether the program is one of Open MPI's own tools. */
static int has_open_mpi, is_tool;
/* glibc takes this much from each thread's stack, for thread-local storage. mpiexec asks for it because of us. */
static unsigned long reserve;
static int (*set_stack_size)(void *attributes, unsigned long size);

/* What follows `prefix` in `text`, or null if it does not start so. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return 0;
    return text;
}

static const char *file_of(const char *path) {
    const char *file = path;
    for (const char *c = path; *c; c++)
        if (*c == '/') file = c + 1;
    return file;
}

static int contains(const char *text, const char *part) {
    while (*text && !after(text, part)) text++;
    return *text;
}

static char *append(char *end, const char *text) {
    while (*text) *end++ = *text++;
    return end;
}

static void remember(const char *directory, const char *end) {
    for (unsigned i = 0; i < COUNT(libraries); i++) {
        char *path = paths[i];
        for (const char *c = directory; c < end; c++) *path++ = *c;
        *append(append(append(path, libraries[i].folder), libraries[i].name), libraries[i].version) = 0;
    }
}

static void find_reserve(const char *tunables) {
    for (const char *c = tunables; c && *c; c++) {
        const char *digit = after(c, RESERVE_TUNABLE);
        if (!digit) continue;
        for (reserve = 0; *digit >= '0' && *digit <= '9'; digit++) reserve = 10 * reserve + (*digit - '0');
    }
}

/* Without dladdr, the way to our own directory is the entry of LD_AUDIT that loaded us. */
__attribute__((constructor)) static void read_environment(int argc, char **argv, char **environment) {
    is_tool = argc > 0 && after(file_of(argv[0]), "ompi_info");
    for (; *environment; environment++) {
        find_reserve(after(*environment, "GLIBC_TUNABLES="));
        const char *entry = after(*environment, "LD_AUDIT=");
        for (const char *c = entry; c && *c; c++) {
            const char *rest = after(c, "/" MODULE);
            if (rest && (!*rest || *rest == ':') && c - entry < MAX_DIRECTORY) remember(entry, c + 1);
            if (*c == ':') entry = c + 1;
        }
    }
}

/* Takes `libmpi.so`, `libmpi.so.12` and `libmpi.so.12.1.8`, but not another ABI's `libmpi.so.20`. */
static int names(const char *file, const struct library *library) {
    const char *version = after(file, library->name);
    if (!version || !*version) return version != 0;
    const char *minor = after(version, library->version);
    return minor && (!*minor || *minor == '.');
}

unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    if (stage != LA_SER_ORIG || is_tool) return (char *)name;
    /* Both families have a plain `libmpi.so`. MPICH's comes first. */
    int found = -1, means_open_mpi = has_open_mpi || contains(name, "openmpi");
    for (unsigned i = 0; i < COUNT(libraries); i++)
        if (paths[i][0] && names(file_of(name), &libraries[i]) && (found < 0 || means_open_mpi)) found = i;
    if (found < 0) return (char *)name;
    has_open_mpi |= libraries[found].folder[0];
    return paths[found];
}

unsigned la_objopen(struct link_map *object, Lmid_t list, uintptr_t *cookie) {
    (void)cookie;
    if (list != LM_ID_BASE) return 0;
    const char *file = file_of(object->l_name);
    return LA_FLG_BINDFROM | (after(file, "libc.so.") || after(file, "libpthread.so.") ? LA_FLG_BINDTO : 0);
}

/* The first call refuses what it would have refused anyway. */
static int set_stack_size_with_reserve(void *attributes, unsigned long size) {
    int error = set_stack_size(attributes, size);
    return error ? error : set_stack_size(attributes, size + reserve);
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to, unsigned *flags,
                       const char *name) {
    (void)index, (void)from, (void)to;
    const char *rest = after(name, "pthread_attr_setstacksize");
    *flags |= LA_SYMB_NOPLTENTER | LA_SYMB_NOPLTEXIT;
    if (!rest || *rest) return symbol->st_value;
    set_stack_size = (int (*)(void *, unsigned long))symbol->st_value;
    return (uintptr_t)set_stack_size_with_reserve;
}
