/* Child processes on the host, started from an argument vector. Never for code under repair. */
#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct Process {
    const char *const *argv; /* argv[0] is looked up in PATH unless it has a slash. */
    const char *const *env;  /* "NAME=value" sets and "NAME" unsets, on top of our environment. May be NULL. */
    const char *directory;   /* NULL stays in ours. */
    bool outlive;            /* Without it the child is killed when the thread that started it ends. */
    /* Called in the child while that still shares our memory, so it may not allocate or change ids. Fails by returning
     * -1 with errno set. */
    int (*prepare)(const void *userdata);
    const void *userdata;
} Process;

/* Starts the child in a session of its own, with default signal handling and only the three descriptors given
 * (-1 is /dev/null). The caller reaps it. */
int process_start(const Process *process, const int stdio[3], pid_t *ret_pid, Error *err);

/* Reaps the child. Returns its exit status, or 128 plus its signal, as a shell does. */
int process_wait(pid_t pid);

typedef struct ProcessRun {
    Process process;
    const Buffer *input;   /* Standard input; NULL for none. */
    uint64_t timeout_usec; /* 0 waits for ever. */
    size_t output_limit;   /* More standard output is -EFBIG. 0 sends it to 'log' with standard error. */
    int output_fd;         /* If not 0, a file that gets standard output instead. */
    bool tether;           /* If we die first, even by kill -9, the child's whole process group is killed. */
} ProcessRun;

typedef struct ProcessResult {
    int status;
    bool timed_out;
    Buffer output;
    Buffer log; /* The last 256 KiB of standard error. */
} ProcessResult;

/* Blocks until the child ends. At the deadline its whole process group is killed. Neither that nor a non-zero
 * status is an error. Release the result also after a failure. */
int process_run(const ProcessRun *run, ProcessResult *ret_result, Error *err);
void process_result_release(ProcessResult *result);

/* What waitpid() gave, as a shell reports it. */
static inline int process_status(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* The parts of process_run(), for a caller that forks by itself. Those with no Error return a negative errno. */
int process_pipe_open(int *ret_in, int *ret_out);
int process_input_open(const Buffer *input, int *ret_fd);
/* Becomes the process, and so returns only on failure. */
int process_exec(const Process *process, const int stdio[3], Error *err);
/* Reads the output until 'end_fd' is readable or the time is up. */
int process_collect(const ProcessRun *run, int end_fd, int output_fd, int log_fd, ProcessResult *result);

/* The path of another of darn's programs: beside this one, else the bare name for PATH. The caller frees it. */
char *process_sibling(const char *name);
