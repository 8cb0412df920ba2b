/* One sandbox of a workspace, with a connection and a view of the repository for the one thread that uses it. */
#pragma once

#include "gateway/gateway.h"
#include "git/patch.h"
#include "stages/common/usage.h"
#include "stages/prepare/prepare.h"

/* Starts zeroed. */
typedef struct Fork {
    const Workspace *workspace;
    SandboxClient *client;
    Repo *repo;
    SandboxName name;
    const json_t *routes; /* Credential routes, for a fixer's fork alone. Set them before its first command. */
    Gateway *gateway;
    Usage usage;
} Fork;

/* Forks the sandbox 'parent'; with NULL, makes an empty one. Release it also after a failure. */
int fork_open(const Workspace *workspace, const char *parent, Fork *ret_fork, Error *err);
/* Returns once the sandbox is gone, and its usage is recorded. */
void fork_release(Fork *fork);

typedef struct ForkCommand {
    const char *script;           /* For /bin/sh -c, in the project's folder. */
    const char *const *arguments; /* Its $1 and so on. May be NULL. */
    const json_t *env;            /* On top of CI=true and the project's own. May be NULL. */
    const Buffer *input;
    const Strings *wrapper;   /* Words that go before the shell. May be NULL. */
    const char *part;         /* The name under which its output is reported; NULL reports none. */
    uint64_t timeout_usec;    /* In place of the project's, or 0. */
    bool is_setup;            /* Its time counts as that, whatever its part. */
    bool fills_caches;        /* Later runs may get them. */
    bool at_top;              /* Run in the repository's top instead. */
    bool offline;             /* darn's own housekeeping, which gets no gateway. */
    SandboxServices services; /* They start afresh for each command, so they run the files as they then are. */
} ForkCommand;

/* The step at which a job of CI failed. */
typedef struct FailedStep {
    char place[200]; /* "FILE:LINE", or "" for none. */
    size_t start;    /* Of its output, in the log. */
    bool prepares;   /* It installs, so its failure is no verdict on the commit. */
    bool secret;     /* It asks for one, which darn does not have. */
} FailedStep;

/* Starts zeroed. */
typedef struct ForkRun {
    FailedStep step;
    SandboxResult result;
    Buffer log;          /* Both outputs: the start and the end. */
    size_t denials_size; /* How much of the end of the log is the gateway's. */
    char denial[320];    /* Why the gateway first refused it something, or "". */
} ForkRun;

/* Whether the project's commands go through the runner, which gives them a job's variables, and `sudo`. */
bool runner_is_needed(const Project *project);

/* Runs to the end, or to the project's timeout. How the command ended is a result, never an error. */
int fork_run(Fork *fork, const ForkCommand *command, ForkRun *ret_run, Error *err);
/* The same for a command that must pass. If it does not, the error is 'code', and says 'what' and how it ended. */
int fork_require(Fork *fork, const ForkCommand *command, int code, const char *what, Error *err);
void fork_run_release(ForkRun *run);
bool fork_run_passed(const ForkRun *run);
/* How it ended, to follow the command's name: "exited 2: its last line". The caller frees it. */
char *fork_run_describe(const Fork *fork, const ForkRun *run);

/* Appends, sorted, the paths that may have changed since the fork was made, without those that git ignores. */
int fork_changes(Fork *fork, Strings *out_paths, Error *err);
/* The second half of that: removes the ignored ones. */
int fork_drop_ignored(Fork *fork, Strings *paths, Error *err);

/* Puts each file's 'after' into the fork. */
int fork_write(Fork *fork, const PatchFile *files, size_t count, Error *err);
/* Appends the first 'limit' bytes of what darn's own 'script' prints in the fork, with no network. Its status is
 * ignored, and the bytes are as untrusted as everything else in there. Returns 1 if there were more. */
int fork_output(Fork *fork, const char *script, size_t limit, Buffer *out, Error *err);
/* Gives the fork these files as the sandbox 'source' has them, and returns how many differed. */
int fork_copy_files(Fork *fork, const char *source, const Strings *paths, Error *err);
/* A fork of what a run left, in which the commit's files among those that it wrote are as the sandbox 'source' has
 * them. So it has what the run installed and built, and none of its edits. Release it also after a failure. */
int fork_open_restored(const Fork *left, const Strings *written, const char *source, Fork *ret_fork, Error *err);
/* Drops the paths that are the same in the fork and in the sandbox 'other'. */
int fork_keep_differing(Fork *fork, const char *other, Strings *paths, Error *err);

/* Whether the code in the fork may use credential routes. */
bool fork_may_route(const Fork *fork);
