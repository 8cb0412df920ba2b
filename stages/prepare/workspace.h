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

/* Whether `setup` could turn out differently once these files have changed. */
bool workspace_setup_reads(const Workspace *workspace, const Strings *paths);

/* A workspace that shares all with this one but its two forks and 'setup_paths', which start empty. */
Workspace workspace_derive(const Workspace *workspace);
/* Releases just those three. */
void workspace_close(Workspace *workspace);
