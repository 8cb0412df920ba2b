/* Finding and ending the processes that come from a command. */
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "sandbox/init/init.h"

#define DEPTH_LIMIT 4096

/* 0 for a process that is gone. */
static pid_t parent_of(pid_t pid, bool *ret_dead) {
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = fd >= 0 && read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    if (fd >= 0)
        close(fd);
    *ret_dead = !name_end || name_end[2] == 'Z' || name_end[2] == 'X';
    return name_end ? atoi(name_end + strlen(") S ")) : 0;
}

bool children_signal(int number, pid_t spared) {
    DIR *processes = opendir("/proc");
    if (!processes)
        _exit(STATUS_OUR_FAILURE);
    bool sent = false;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        if (pid > 1 && pid != spared && parent_of(pid, &(bool){false}) == getpid())
            sent |= kill(pid, number) == 0;
    }
    closedir(processes);
    return sent;
}

/* The children of those that are killed become ours, and are killed in the next round. */
void descendants_kill(void) {
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;)
        if (reaped == 0 && children_signal(SIGKILL, 0))
            waitpid(-1, NULL, __WALL);
}

typedef enum Relation { RELATION_NONE, RELATION_OURS, RELATION_OTHER_COMMAND, RELATION_ORPHAN } Relation;

/* Keepers are the processes in the session of process 1. */
static Relation relation_find(pid_t pid, pid_t command) {
    for (int depth = 0; depth < DEPTH_LIMIT; depth++) {
        bool dead;
        pid_t parent = parent_of(pid, &dead), session = getsid(pid);
        if (dead)
            break;
        if (parent == getpid() || session == command)
            return RELATION_OURS;
        if (session == getsid(0))
            return depth > 0 ? RELATION_OTHER_COMMAND : RELATION_NONE;
        if (parent <= 1)
            return RELATION_ORPHAN;
        pid = parent;
    }
    return RELATION_NONE;
}

/* Sends the signal to each process with that relation, and counts them. */
static unsigned related_signal(pid_t command, Relation relation, int number) {
    unsigned count = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        count += pid > 1 && relation_find(pid, command) == relation && kill(pid, number) == 0;
    }
    if (processes)
        closedir(processes);
    return count;
}

static void related_kill(pid_t command, Relation relation) {
    while (related_signal(command, relation, SIGKILL) > 0)
        usleep(1000);
}

void strays_kill(pid_t command, bool orphans) {
    related_kill(command, RELATION_OURS);
    if (orphans && related_signal(command, RELATION_OTHER_COMMAND, 0) == 0)
        related_kill(command, RELATION_ORPHAN);
}
