/* mpiexec preloads this into the ranks of a job with checkpoints. Before a call changes a file, it tells the
 * host's agent, which notes what a restart has to put back. launch/src/checkpoint/files/desk.rs is the other end.
 *
 * The connection lasts until the call has returned, so that no wave falls between the note and the change.
 * These calls are allowed in signal handlers and after vfork, so nothing here allocates or locks. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define PREFIX "\0rankwire-files-1-"
#define NOBODY (-1)
/* A program may count on `open` to return the lowest free descriptor, so ours keeps out of the way. */
#define HIGH_DESCRIPTOR 200

enum change { NONE, APPEND, WRITE, UPDATE, TRUNCATE, REMOVE, MOVE, MAKE, MADE, LINK, LINK_FOLLOWING, PERMIT, CREATES = 0x100 };

struct address {
    struct sockaddr_un name;
    socklen_t length;
};

/* The agent is the first process of our PID namespace, and its sockets are named after that. */
static struct address find_agent(void) {
    struct address agent = {{AF_UNIX, PREFIX}, offsetof(struct sockaddr_un, sun_path) + sizeof PREFIX - 1};
    ssize_t more = readlink("/proc/self/ns/pid", agent.name.sun_path + sizeof PREFIX - 1, 64);
    agent.length += more > 0 ? more : 0;
    return agent;
}

/* The bare system calls, because a thread can be cancelled in libc's. */
static void hang_up(int line) {
    int error = errno;
    if (line != NOBODY) shutdown(line, SHUT_RDWR), syscall(SYS_close, line);
    errno = error;
}

/* During a wave the agent takes no calls, but its datagram socket stays. */
static int is_there(const struct address *agent) {
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int answers = syscall(SYS_sendto, probe, "", 0, 0, &agent->name, agent->length) == 0 || errno == EAGAIN;
    syscall(SYS_close, probe);
    return answers;
}

static int is_ours(int line) {
    struct ucred peer;
    socklen_t length = sizeof peer;
    return !getsockopt(line, SOL_SOCKET, SO_PEERCRED, &peer, &length) && peer.pid == 1 && peer.uid == geteuid();
}

static int dial(void) {
    for (;;) {
        struct address agent = find_agent();
        int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (line < 0) return NOBODY;
        int high = fcntl(line, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
        if (high >= 0) syscall(SYS_close, line), line = high;
        int is_connected = !syscall(SYS_connect, line, &agent.name, agent.length);
        if (is_connected && is_ours(line)) return line;
        hang_up(line);
        /* We may have been saved just now, and resumed in another namespace. */
        if ((is_connected || !is_there(&agent)) && !strcmp(agent.name.sun_path + 1, find_agent().name.sun_path + 1))
            return NOBODY;
        syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, 10000000}, NULL, 0);
    }
}

/* Returns once the agent has taken note, with the line to hang up after the change. A call that makes several
 * changes passes the line that it holds, for a wave would wait for that one and refuse it another. */
static int announce_on(int held, int change, int directory, const char *path, int other_directory, const char *other) {
    if (change == NONE || !path || !other || strlen(path) >= PATH_MAX || strlen(other) >= PATH_MAX) return held;
    int heading[] = {change, syscall(SYS_gettid), directory, other_directory}, error = errno, line = held;
    struct iovec pieces[] = {{heading, sizeof heading}, {(char *)path, strlen(path) + 1}, {(char *)other, strlen(other) + 1}};
    while (line != NOBODY || (line = dial()) != NOBODY) {
        char matters = 0;
        long count = TEMP_FAILURE_RETRY(
            syscall(SYS_sendmsg, line, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 3}, MSG_NOSIGNAL));
        if (count < 0 && errno != EPIPE && errno != ECONNRESET) count = 1;
        else if (count > 0) count = TEMP_FAILURE_RETRY(syscall(SYS_read, line, &matters, 1));
        if (matters) break;
        hang_up(line), line = NOBODY;
        /* Without an answer, a wave has come between. */
        if (count > 0) break;
    }
    errno = error;
    return line;
}

static int announce_both(int change, int directory, const char *path, int other_directory, const char *other) {
    return announce_on(NOBODY, change, directory, path, other_directory, other);
}

static int announce(int change, int directory, const char *path) {
    return announce_both(change, directory, path, AT_FDCWD, "");
}

/* Shared memory and semaphores are files, which libc opens by calls that we do not see. */
static int announce_shared(int change, const char *kind, const char *name) {
    char path[sizeof "/dev/shm/sem." + NAME_MAX];
    name += strspn(name, "/");
    if (strlen(name) > NAME_MAX) return NOBODY;
    strcpy(stpcpy(stpcpy(path, "/dev/shm/"), kind), name);
    return announce(change, AT_FDCWD, path);
}

static int change_of_flags(int flags) {
    int creates = flags & O_CREAT ? CREATES : 0;
    if (flags & O_PATH || (flags & O_TMPFILE) == O_TMPFILE) return NONE;
    if (flags & O_TRUNC) return TRUNCATE | creates;
    if ((flags & O_ACCMODE) == O_RDONLY) return creates ? MAKE : NONE;
    return (flags & O_APPEND ? APPEND : (flags & O_ACCMODE) == O_WRONLY ? WRITE : UPDATE) | creates;
}

static int change_of_mode(const char *mode) {
    if (*mode == 'w') return TRUNCATE | CREATES;
    if (*mode == 'a') return APPEND | CREATES;
    return strchr(mode, '+') ? UPDATE : NONE;
}

/* glibc's entry in a list of file actions. No call reads the list back. */
struct __spawn_action {
    enum { SPAWN_OPEN = 2, SPAWN_CHDIR, SPAWN_FCHDIR } tag;
    union {
        struct { int descriptor; const char *path; int flags; mode_t mode; } open;
        const char *path;
        int descriptor;
    };
};

/* The child opens these before it has loaded us. */
static int announce_actions(const posix_spawn_file_actions_t *actions) {
    int line = NOBODY, directory = AT_FDCWD, own = NOBODY, error = errno;
    for (int index = 0; actions && index < actions->__used; index++) {
        const struct __spawn_action *it = &actions->__actions[index];
        if (it->tag == SPAWN_OPEN) {
            line = announce_on(line, change_of_flags(it->open.flags), directory, it->open.path, AT_FDCWD, "");
        } else if (it->tag == SPAWN_FCHDIR) {
            directory = it->descriptor;
        } else if (it->tag == SPAWN_CHDIR) {
            directory = syscall(SYS_openat, directory, it->path, O_PATH | O_CLOEXEC);
            if (own != NOBODY) syscall(SYS_close, own);
            if ((own = directory) == NOBODY) break;
        }
    }
    if (own != NOBODY) syscall(SYS_close, own);
    errno = error;
    return line;
}

/* The definition that ours hides. */
#define NEXT(name)                                                        \
    ({                                                                    \
        static void *_Atomic next;                                        \
        (__typeof__(name) *)(next ? next : (next = dlsym(RTLD_NEXT, #name))); \
    })

#define WRAP(type, name, parameters, arguments, announcement) \
    type name parameters {                                    \
        __typeof__(name) *call = NEXT(name);                  \
        int line = announcement;                              \
        type result = call arguments;                         \
        hang_up(line);                                        \
        return result;                                        \
    }

/* The permissions are there only if the flags need them. */
#define PERMISSIONS                                                                                     \
    ({                                                                                                  \
        va_list rest;                                                                                   \
        va_start(rest, flags);                                                                          \
        mode_t permissions = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                                                                   \
        permissions;                                                                                    \
    })

/* These choose the name themselves, so the agent hears of it afterwards. */
#define WRAP_TEMPORARY(type, name, parameters, arguments, failure)       \
    type name parameters {                                               \
        type result = NEXT(name) arguments;                              \
        if (result != failure) hang_up(announce(MADE, AT_FDCWD, path)); \
        return result;                                                   \
    }

#define PATH const char *path
#define OPENS(directory) announce(change_of_flags(flags), directory, path)
#define HERE(change) announce(change, AT_FDCWD, path)

/* Each has a second name for large files. Those that end in _2 are what _FORTIFY_SOURCE calls. */
#define WRAP_OPENINGS(bits)                                                                                      \
    WRAP(int, open##bits, (PATH, int flags, ...), (path, flags, PERMISSIONS), OPENS(AT_FDCWD))                   \
    WRAP(int, openat##bits, (int at, PATH, int flags, ...), (at, path, flags, PERMISSIONS), OPENS(at))           \
    WRAP(int, __open##bits##_2, (PATH, int flags), (path, flags), OPENS(AT_FDCWD))                               \
    WRAP(int, __openat##bits##_2, (int at, PATH, int flags), (at, path, flags), OPENS(at))                       \
    WRAP(int, creat##bits, (PATH, mode_t mode), (path, mode), HERE(TRUNCATE | CREATES))                          \
    WRAP(FILE *, fopen##bits, (PATH, const char *mode), (path, mode), HERE(change_of_mode(mode)))                \
    WRAP(FILE *, freopen##bits, (PATH, const char *mode, FILE *file), (path, mode, file), HERE(change_of_mode(mode))) \
    WRAP(int, truncate##bits, (PATH, off##bits##_t length), (path, length), HERE(TRUNCATE))                      \
    WRAP_TEMPORARY(int, mkstemp##bits, (char *path), (path), -1)                                                 \
    WRAP_TEMPORARY(int, mkostemp##bits, (char *path, int flags), (path, flags), -1)                              \
    WRAP_TEMPORARY(int, mkstemps##bits, (char *path, int suffix), (path, suffix), -1)                            \
    WRAP_TEMPORARY(int, mkostemps##bits, (char *path, int suffix, int flags), (path, suffix, flags), -1)

WRAP_OPENINGS()
WRAP_OPENINGS(64)
WRAP_TEMPORARY(char *, mkdtemp, (char *path), (path), NULL)

WRAP(int, remove, (PATH), (path), HERE(REMOVE))
WRAP(int, unlink, (PATH), (path), HERE(REMOVE))
WRAP(int, rmdir, (PATH), (path), HERE(REMOVE))
WRAP(int, unlinkat, (int at, PATH, int flags), (at, path, flags), announce(REMOVE, at, path))

WRAP(int, rename, (PATH, const char *to), (path, to), announce_both(MOVE, AT_FDCWD, path, AT_FDCWD, to))
WRAP(int, renameat, (int at, PATH, int to_at, const char *to), (at, path, to_at, to),
     announce_both(MOVE, at, path, to_at, to))
WRAP(int, renameat2, (int at, PATH, int to_at, const char *to, unsigned flags), (at, path, to_at, to, flags),
     announce_both(MOVE, at, path, to_at, to))

WRAP(int, mkdir, (PATH, mode_t mode), (path, mode), HERE(MAKE))
WRAP(int, mkdirat, (int at, PATH, mode_t mode), (at, path, mode), announce(MAKE, at, path))
WRAP(int, symlink, (const char *target, PATH), (target, path), HERE(MAKE))
WRAP(int, symlinkat, (const char *target, int at, PATH), (target, at, path), announce(MAKE, at, path))
WRAP(int, mkfifo, (PATH, mode_t mode), (path, mode), HERE(MAKE))
WRAP(int, mkfifoat, (int at, PATH, mode_t mode), (at, path, mode), announce(MAKE, at, path))
WRAP(int, mknod, (PATH, mode_t mode, dev_t device), (path, mode, device), HERE(MAKE))
WRAP(int, mknodat, (int at, PATH, mode_t mode, dev_t device), (at, path, mode, device), announce(MAKE, at, path))

/* What those two are in a program that was built for a glibc before 2.33. dlsym does not find the ones of a later glibc. */
int __xmknodat(int version, int at, PATH, mode_t mode, dev_t *device) {
    (void)version;
    int line = announce(MAKE, at, path), result = syscall(SYS_mknodat, at, path, mode, *device);
    hang_up(line);
    return result;
}

int __xmknod(int version, PATH, mode_t mode, dev_t *device) {
    return __xmknodat(version, AT_FDCWD, path, mode, device);
}

WRAP(int, link, (PATH, const char *to), (path, to), announce_both(LINK, AT_FDCWD, path, AT_FDCWD, to))
WRAP(int, linkat, (int at, PATH, int to_at, const char *to, int flags), (at, path, to_at, to, flags),
     announce_both(flags & AT_SYMLINK_FOLLOW ? LINK_FOLLOWING : LINK, at, path, to_at, to))

WRAP(int, chmod, (PATH, mode_t mode), (path, mode), HERE(PERMIT))
WRAP(int, lchmod, (PATH, mode_t mode), (path, mode), HERE(PERMIT))
WRAP(int, fchmod, (int file, mode_t mode), (file, mode), announce(file < 0 ? NONE : PERMIT, file, ""))
WRAP(int, fchmodat, (int at, PATH, mode_t mode, int flags), (at, path, mode, flags), announce(PERMIT, at, path))

WRAP(int, shm_open, (PATH, int flags, mode_t mode), (path, flags, mode), announce_shared(change_of_flags(flags), "", path))
WRAP(int, shm_unlink, (PATH), (path), announce_shared(REMOVE, "", path))
WRAP(int, sem_unlink, (PATH), (path), announce_shared(REMOVE, "sem.", path))

sem_t *sem_open(PATH, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    __typeof__(sem_open) *call = NEXT(sem_open);
    int line = announce_shared(change_of_flags(O_RDWR | (flags & O_CREAT)), "sem.", path);
    sem_t *result = call(path, flags, mode, value);
    hang_up(line);
    return result;
}

#define WRAP_SPAWN(name)                                                                                     \
    WRAP(int, name,                                                                                          \
         (pid_t *child, PATH, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes, \
          char *const arguments[], char *const variables[]),                                                 \
         (child, path, actions, attributes, arguments, variables), announce_actions(actions))

WRAP_SPAWN(posix_spawn)
WRAP_SPAWN(posix_spawnp)
