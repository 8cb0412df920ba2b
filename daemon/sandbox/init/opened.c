/* Runs a command, and notes which files below a folder anything opens meanwhile. */
#include <ftw.h>
#include <search.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include "sandbox/init/init.h"

enum { FOLDER_LIMIT = 20000, OPEN_FOLDERS = 32, LOOK_MSEC = 10 };

/* nftw() and twalk() pass nothing on. */
static int watch_fd;
static char *folders[FOLDER_LIMIT];
static FILE *listing;

static int folder_watch(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void) status;
    if (type != FTW_D)
        return type == FTW_DNR ? FTW_STOP : FTW_CONTINUE;
    if (strcmp(path + place->base, ".git") == 0)
        return FTW_SKIP_SUBTREE;
    int watch = inotify_add_watch(watch_fd, path, IN_OPEN | IN_MOVED_FROM | IN_DONT_FOLLOW);
    return watch >= 0 && watch < FOLDER_LIMIT && (folders[watch] = strdup(path)) ? FTW_CONTINUE : FTW_STOP;
}

static int path_compare(const void *a, const void *b) {
    return strcmp(a, b);
}

/* False if any may have been missed. */
static bool events_take(void **seen) {
    char events[65536] __attribute__((aligned(__alignof__(struct inotify_event))));
    const struct inotify_event *event;

    for (ssize_t size; (size = read(watch_fd, events, sizeof events)) > 0;)
        for (char *at = events, *path; at < events + size; at += sizeof *event + event->len) {
            event = (const struct inotify_event *) at;
            if (event->mask & IN_Q_OVERFLOW)
                return false;
            if (event->len == 0 || (event->mask & IN_ISDIR && event->mask & IN_OPEN))
                continue;
            if (asprintf(&path, "%s/%s", folders[event->wd], event->name) < 0)
                return false;
            char **kept = tsearch(path, seen, path_compare);
            if (!kept)
                return false;
            if (*kept != path)
                free(path);
        }
    return true;
}

static void path_write(const void *node, VISIT visit, int depth) {
    (void) depth;
    if (visit == postorder || visit == leaf)
        fprintf(listing, "%s%c", *(char *const *) node, 0);
}

static void child_note(int number) {
    (void) number;
}

_Noreturn void opened_run(const char *path, const char *folder, char **command) {
    void *seen = NULL;
    int status = 0;

    (void) unlink(path);
    watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watch_fd < 0 || nftw(folder, folder_watch, OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL) != 0)
        command_become(command);
    signal(SIGCHLD, child_note);
    pid_t pid = fork();
    if (pid < 0)
        fail(STATUS_OUR_FAILURE, "run", command[0]);
    if (pid == 0)
        command_become(command);

    bool whole = true;
    while (waitpid(pid, &status, whole ? WNOHANG : 0) != pid) {
        (void) poll(&(struct pollfd){watch_fd, POLLIN, 0}, 1, LOOK_MSEC);
        whole = whole && events_take(&seen);
    }
    if (whole && events_take(&seen) && (listing = fopen(path, "we"))) {
        twalk(seen, path_write);
        fprintf(listing, "end%c", 0);
        fclose(listing);
    }
    _exit(status_of_wait(status));
}
