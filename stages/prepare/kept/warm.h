/* A project's warm base: two named sandboxes that hold a default-branch commit, before `setup` and after it.
 *
 * Neither ever changes. A job forks one, reads the labels that the fork inherited, and moves its own fork on. To keep
 * the result it renames a finished copy over the old one. Concurrent jobs and kill -9 so need no lock and no repair.
 * No check or fixer runs in either, though they get the caches of the default branch's checks, and the result of
 * `setup` is reused only if nothing that it reads has changed. Whatever fails here costs only time. */
#pragma once

#include "stages/prepare/workspace.h"

typedef struct WarmKeys {
    ObjectId pristine; /* Of the policy and the exposures. */
    ObjectId base;     /* Of those, `setup` and the host's packages. */
} WarmKeys;

typedef struct WarmLayer {
    SandboxName name;
    uint64_t built_usec;
    int64_t moves;
    bool unchanged; /* The workspace's fork is the kept sandbox as it was. */
} WarmLayer;

typedef struct Warm {
    Workspace *workspace;
    bool reads, writes;
    WarmKeys keys;
    ObjectId tags;
    WarmLayer pristine, base;
} Warm;

WarmKeys warm_keys(const Workspace *workspace);

/* Holds nothing to release. A checkout neither reads nor writes, nor does a project with `as_of`, nor does untrusted
 * work where the base may hold decrypted files. Only the default branch writes. */
void warm_open(Workspace *workspace, Warm *ret_warm);

/* Each fills that fork of the workspace and moves it to the workspace's commit, or returns false and leaves it empty.
 */
bool warm_take_pristine(Warm *warm);
bool warm_take_base(Warm *warm);

/* The versions that the kept result of `setup` has, however old it is, or NULL. The caller owns them. */
json_t *warm_versions(const Warm *warm);

/* Each keeps a copy of that fork, if the workspace may write. */
void warm_keep_pristine(Warm *warm);
void warm_keep_base(Warm *warm);

/* Gives both layers the caches that were written since that time in a fork where only the workspace's commit has run.
 */
void warm_keep_caches(Workspace *workspace, Fork *source, uint64_t since_usec);

/* Whether what is kept is fresh, and at the workspace's commit. */
bool warm_is_current(const Warm *warm, bool with_base);
/* Whether the other workspace could use what this one keeps. */
bool warm_would_serve(const Warm *warm, const Warm *other);
