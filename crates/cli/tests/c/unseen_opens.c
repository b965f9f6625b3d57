/* It changes files that libc opens by itself, and prints how often it has been run with these names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int runs = 0, posts = 0, flags = O_WRONLY | O_CREAT | O_APPEND, memory = shm_open(arguments[1], O_RDWR | O_CREAT, 0600);
    sem_t *semaphore = sem_open(arguments[1], O_CREAT, 0600, 0);
    if (memory < 0 || semaphore == SEM_FAILED || pread(memory, &runs, sizeof runs, 0) < 0) return 1;
    runs++;
    if (pwrite(memory, &runs, sizeof runs, 0) < 0 || sem_post(semaphore) || sem_getvalue(semaphore, &posts)) return 1;
    printf("runs %d %d\n", runs, posts);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "log", flags, 0600);
    posix_spawn_file_actions_addchdir_np(&actions, "below");
    posix_spawn_file_actions_addopen(&actions, 2, "log", flags, 0600);
    pid_t child;
    char *command[] = {"sh", "-c", "echo out; echo error >&2", NULL};
    return posix_spawnp(&child, "sh", &actions, NULL, command, environ) || wait(NULL) != child;
}
