/* Makes a pipe by the call that `mknod` is in a program that was built for a glibc before 2.33. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
    int (*make)(int, const char *, mode_t, dev_t *) = dlsym(RTLD_DEFAULT, "__xmknod");
    return argc != 2 || !make || make(0, argv[1], S_IFIFO | 0600, &(dev_t){0});
}
