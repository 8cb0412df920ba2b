#include "sandbox/init/strays.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEPTH_LIMIT 4096

typedef struct Kin {
    pid_t parent, session;
} Kin;

/* False for a process that is dead. */
static bool kin_read(pid_t pid, Kin *ret_kin) {
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const char *name_end = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    if (!name_end || name_end[2] == 'Z' || name_end[2] == 'X')
        return false;
    *ret_kin = (Kin){atoi(name_end + strlen(") S ")), getsid(pid)};
    return true;
}

typedef enum Tie { TIE_NONE, TIE_OURS, TIE_OTHER_COMMAND, TIE_ORPHAN } Tie;

/* Keepers are the processes in the session of process 1. */
static Tie tie_find(pid_t pid, pid_t command) {
    Kin kin;
    for (int depth = 0; depth < DEPTH_LIMIT && kin_read(pid, &kin); depth++, pid = kin.parent) {
        if (kin.parent == getpid() || kin.session == command)
            return TIE_OURS;
        if (kin.session == getsid(0))
            return depth > 0 ? TIE_OTHER_COMMAND : TIE_NONE;
        if (kin.parent <= 1)
            return TIE_ORPHAN;
    }
    return TIE_NONE;
}

/* Sends the signal to each process with that tie, and counts them. */
static unsigned tied_signal(pid_t command, Tie tie, int number) {
    unsigned count = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        count += pid > 1 && tie_find(pid, command) == tie && kill(pid, number) == 0;
    }
    if (processes)
        closedir(processes);
    return count;
}

static void tied_kill(pid_t command, Tie tie) {
    while (tied_signal(command, tie, SIGKILL) > 0)
        usleep(1000);
}

void strays_kill(pid_t command, bool orphans) {
    tied_kill(command, TIE_OURS);
    if (orphans && tied_signal(command, TIE_OTHER_COMMAND, 0) == 0)
        tied_kill(command, TIE_ORPHAN);
}
