/* Step one: a commit in a sandbox, with `setup` done and nothing else run, ready to be forked. */
#pragma once

#include "config/project.h"
#include "git/checkout/checkout.h"
#include "sandbox/client.h"

/* A commit that darn made of a pull's head and a commit of its base branch. It is trusted as the head is. */
typedef struct TestedMerge {
    ObjectId commit, head;
} TestedMerge;

typedef struct Handover Handover;
typedef struct Workspace Workspace;

/* Everything here is borrowed, and must outlive the workspace. */
typedef struct WorkspaceSpec {
    const char *state;
    Repo *repo;
    ObjectId commit;
    const char *ref;        /* The branch that the sandbox's git is on; may be NULL. */
    const Project *project; /* With its recipe resolved. */
    /* Set when 'commit' is a snapshot of this checkout: the project then lies at the checkout's path, with its ignored
     * files, secret ones aside. */
    const Checkout *checkout;
    TestedMerge merge;        /* Zeroed unless 'commit' is one. */
    const json_t *baseline;   /* The known failures, as in results/known.h. May be NULL. */
    const Handover *handover; /* Set on a worker and for a shell: see origin.h. */
    bool late_services; /* A person goes on with the sandbox, so it is made even if its services cannot start yet. */
    /* Those of other jobs at this commit, whose sandboxes it may start from. It ends in NULL, and may be NULL. */
    Workspace *const *siblings;
} WorkspaceSpec;

/* A failed `setup` is an error (but see setup.h), as is a failed sandbox or a missing runtime. A named project with no
 * checkout starts from its warm base where that is sound, and is trusted only if 'ref' is a fetched branch that holds
 * the commit. */
int workspace_prepare(const WorkspaceSpec *spec, Workspace **ret_workspace, Error *err);
/* The same from nothing, which for the default branch also replaces the warm base. */
int workspace_prepare_cold(const WorkspaceSpec *spec, Workspace **ret_workspace, Error *err);
/* Removes its sandboxes. */
void workspace_free(Workspace *workspace);
DEFINE_RELEASE(workspace_release, Workspace, workspace_free)
