/* The inside of a Workspace, for the steps that use one. It does not change once prepared, so threads share it. */
#pragma once

#include "stages/prepare/fork.h"
#include "stages/prepare/origin.h"
#include "stages/prepare/placement.h"
#include "stages/prepare/policy.h"

struct Workspace {
    WorkspaceSpec spec;
    char *root;         /* Where the repository's top lies in a sandbox. */
    const char *prefix; /* The project's folder below it, where commands run; "" for the top. */
    Origin origin;
    Policy policy;
    GitState *git;
    json_t *left_out; /* For left_out.h; NULL records nothing. */
    SandboxClient *client;
    Fork pristine;       /* Before `setup`. */
    Fork base;           /* After it; unused if there is none. */
    Strings setup_paths; /* Sorted: the files that `setup` changed and git does not ignore. */
    bool setup_only_installs;
    uint64_t setup_began_usec, setup_usec; /* When it began, on the real-time clock, and how long it took; or 0. */
    /* Sorted: the project's paths that `setup` opened, moved or changed, and "". Empty where that is not known. */
    Strings setup_opened;
    /* `setup` failed because a lockfile does not match its manifest. That is the failure to mend, so every verification
     * runs `setup` itself, and 'base' is what the failed one left. */
    bool setup_failed;
    json_t *earlier_versions; /* What the warm base had installed, if `setup` ran afresh (versions.h). May be NULL. */
    bool has_root;            /* Its sandboxes have a root user. */
    bool warm;                /* Some of it came from the warm base. */
    bool setup_reused;        /* The result of `setup` did. */
};

/* The 'root' of a workspace for this spec. The caller frees it. */
char *workspace_root(const WorkspaceSpec *spec);

/* The name of the sandbox that checks and fixers start from. */
const char *workspace_base(const Workspace *workspace);

/* Whether `setup` could turn out differently for a commit in which these files differ. It may be NULL. */
bool workspace_setup_reads(const Workspace *workspace, const ObjectId *commit, const Strings *paths);

/* A workspace that shares all with this one but its two forks and its lists of what `setup` did, which start empty. */
Workspace workspace_derive(const Workspace *workspace);
/* Releases just those. */
void workspace_close(Workspace *workspace);
