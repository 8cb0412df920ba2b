/* Runs a command, and notes the programs that it starts. Tracing sees static programs and those whose variables were
 * cleared, and works under gVisor too. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "sandbox/init/init.h"

enum { TEXT_LIMIT = 1 << 20, MEMORY_LIMIT = 128 << 20, NAMING_WORDS = 4 };

typedef struct Start {
    struct Start *parent, *next;
    struct Start *next_running;
    pid_t pid;
    unsigned number;
    int status; /* -1 while it runs. */
    bool watched;
    char *text; /* Its folder, words and variables, as they are written out. NULL once nobody will ask for them. */
    size_t size;
} Start;

typedef struct Trace {
    Start *first, **end, *running;
    unsigned count;
    size_t memory;
    char **watched;
} Trace;

static size_t proc_read(pid_t pid, const char *name, char *out, size_t room) {
    char path[64];
    size_t size = 0;

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t got; fd >= 0 && (got = read(fd, out + size, room - 1 - size)) > 0;)
        size += (size_t) got;
    if (fd >= 0)
        close(fd);
    out[size] = '\0';
    return size;
}

/* The program that the process runs, or else its nearest ancestor does. */
static Start *start_find(const Trace *trace, pid_t pid) {
    char status[512];

    for (const char *name_end; pid > 1 && pid != getpid(); pid = name_end ? atoi(name_end + 4) : 0) {
        for (Start *start = trace->running; start; start = start->next_running)
            if (start->pid == pid)
                return start;
        proc_read(pid, "stat", status, sizeof status);
        name_end = strrchr(status, ')');
    }
    return NULL;
}

/* Writes how many strings there are, and then those. */
static void list_write(FILE *out, const char *list, size_t size) {
    size_t count = 0;

    while (size > 0 && list[size - 1])
        size--;
    for (size_t i = 0; i < size; i++)
        count += !list[i];
    fprintf(out, "%zu%c", count, 0);
    fwrite(list, 1, size, out);
}

static bool words_are_watched(const Trace *trace, const char *word, const char *end) {
    for (int i = 0; i < NAMING_WORDS && word < end; i++, word += strlen(word) + 1)
        for (char **name = trace->watched; *name; name++)
            if (strstr(strrchr(word, '/') ?: word, *name))
                return true;
    return false;
}

static void start_note(Trace *trace, pid_t pid) {
    static char text[TEXT_LIMIT];
    char link[64];
    Start *start = trace->memory < MEMORY_LIMIT ? calloc(1, sizeof *start) : NULL;
    if (!start)
        return;

    *start = (Start){start_find(trace, pid), NULL, trace->running, pid, ++trace->count, .status = -1};
    *trace->end = trace->running = start;
    trace->end = &start->next;
    FILE *out = open_memstream(&start->text, &start->size);
    if (!out)
        return;
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    ssize_t folder_size = readlink(link, text, PATH_MAX);
    fprintf(out, "%.*s%c", folder_size > 0 ? (int) folder_size : 0, text, 0);
    size_t size = proc_read(pid, "cmdline", text, sizeof text);
    start->watched = words_are_watched(trace, text, text + size);
    list_write(out, text, size);
    list_write(out, text, proc_read(pid, "environ", text, sizeof text));
    fclose(out);
    trace->memory += sizeof *start + start->size;
}

/* A process that became several programs in turn ends them all. */
static void end_note(Trace *trace, pid_t pid, int status) {
    for (Start **link = &trace->running, *start; (start = *link);) {
        if (start->pid != pid) {
            link = &start->next_running;
            continue;
        }
        *link = start->next_running;
        start->status = status;
        if (status == 0 && !start->watched) {
            trace->memory -= start->size;
            free(start->text);
            start->text = NULL;
        }
    }
}

static bool is_decisive(const Start *start) {
    while (start && start->status > 0)
        start = start->parent;
    return !start;
}

static void trace_write(const Trace *trace, FILE *out) {
    for (int decisive = 1; decisive >= 0; decisive--)
        for (const Start *start = trace->first; start; start = start->next) {
            if (!start->text || is_decisive(start) != decisive || !(decisive || start->watched))
                continue;
            const Start *above = start->parent;
            while (above && !above->text)
                above = above->parent;
            fprintf(out, "%u %u %d%c", start->number, above ? above->number : 0, decisive, 0);
            fwrite(start->text, 1, start->size, out);
        }
}

/* Returns the command's status, as a shell gives it. */
static int trace_follow(Trace *trace, pid_t command) {
    for (int status;;) {
        pid_t pid = waitpid(-1, &status, __WALL);
        if (pid < 0 && errno != EINTR)
            return STATUS_OUR_FAILURE;
        if (pid < 0)
            continue;
        if (!WIFSTOPPED(status)) {
            status = status_of_wait(status);
            end_note(trace, pid, status);
            if (pid == command)
                return status;
            continue;
        }
        int event = status >> 16;
        if (event == PTRACE_EVENT_EXEC)
            start_note(trace, pid);
        bool stays_stopped = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
        (void) ptrace(stays_stopped ? PTRACE_LISTEN : PTRACE_CONT, pid, 0L, event ? 0L : (long) WSTOPSIG(status));
    }
}

_Noreturn void record_run(const char *path, char **watched, char **command) {
    Trace trace = {.end = &trace.first, .watched = watched};
    int gate[2];

    (void) unlink(path);
    pid_t pid = pipe2(gate, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        fail(STATUS_OUR_FAILURE, "run", command[0]);
    close(gate[pid == 0]);
    if (pid == 0) {
        (void) !read(gate[0], &(char){0}, 1);
        command_become(command);
    }
    /* Where the host forbids tracing, the command runs all the same. */
    (void) ptrace(PTRACE_SEIZE, pid, 0L,
                  (long) (PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE));
    close(gate[1]);
    int status = trace_follow(&trace, pid);
    FILE *out = status != 0 ? fopen(path, "we") : NULL;
    if (out) {
        trace_write(&trace, out);
        fclose(out);
    }
    _exit(status);
}
