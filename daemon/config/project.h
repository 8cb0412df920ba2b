/* A project's configuration, as the code reads it. A Project never changes: derive another with project_with(). */
#pragma once

#include "config/option.h"

/* In both structs, a key that was not written and has no default is NULL, 0 or false. */
typedef struct Check {
    const char *name, *run, *rootfs;
    json_t *env;     /* {NAME: value} */
    json_t *ci_job;  /* [patterns for the names of CI's jobs] */
    json_t *reports; /* [patterns for its test reports] */
    int64_t repeat;
    bool only_tests;
} Check;

typedef struct ForgeOptions {
    const char *type;          /* "github", "gitlab", "gitea" or "forgejo"; NULL if the project has no forge. */
    const char *url, *api_url; /* Neither has a final slash. */
    const char *repo;          /* "owner/name" */
    const char *token_file, *app_id, *app_key_file, *ca_file;
    const char *label; /* Asks darn to work on an issue or on a fork's pull. */
    uint64_t poll_usec;
    bool status;            /* Set a commit status. */
    json_t *comment_stages; /* [the stages, besides push and pr, that comments may approve and undo] */
} ForgeOptions;

typedef struct Project {
    json_t *json; /* All of it, as it travels to a job. The members point into this. */

    /* The repository. `darn fix` works on a checkout, so its name, remote, branch and ref are "". */
    const char *name;
    const char *remote;       /* A path is absolute. */
    const char *branch, *ref; /* The default branch, short and in full. */
    const char *ssh_key_file, *ssh_known_hosts, *git_crypt_key_file;
    json_t *leave_out; /* [globs] */
    ForgeOptions forge;

    /* Signals */
    json_t *hooks; /* {SOURCE: {its options}} */
    uint64_t poll_usec;
    bool poll_check;
    const char *nightly; /* "HH:MM" */
    struct {
        const char *path;
        uint64_t idle_usec;
    } watch;

    /* The recipe, which is all that a repository's .darn.yaml may hold. */
    const char *setup; /* "" if there is none. */
    Check *checks;     /* `check: CMD` is one named "check". */
    size_t check_count;
    int64_t repeat;
    json_t *known_failures; /* [ids of tests] */
    json_t *services;       /* [{"name", "run", "ready"?, "init"?, "seed"?, "inputs"?, "timeout"?, "env"?, "user"?}] */
    json_t *fixers;         /* [{"name" (unique), "use", "round", and its kind's options}] */
    bool default_fixers;    /* Set by recipe_resolve() where no file names any. */
    json_t *detected;       /* {"tool", "file", "unread"?: CI's file}, where recipe_resolve() chose the check. */
    bool uses_jobs;         /* Set by recipe_resolve() where the jobs of the project's CI are its checks. */
    json_t *job_choice;     /* Which of those: see stages/ci/ci.h. */
    json_t *job;            /* The one that 'setup' and the check run, as in stages/ci/ci.h; or NULL. */

    /* Sandboxes */
    uint64_t timeout_usec;
    const char *rootfs;
    struct {
        const char *trusted, *untrusted;
    } runtime;
    json_t *env;             /* {NAME: value} */
    json_t *limits;          /* {"memory"?, "disk"?, "output"?: bytes, "pids"?, "cpus"?: thousandths} */
    json_t *network;         /* [hosts or presets] */
    json_t *routes;          /* [{"name", "url", "secret_file", "header"?, "prefix"?}] */
    json_t *registries;      /* The same. */
    json_t *implied_network; /* Those of 'network' that network_imply() added. */
    bool untrusted_routes;
    bool offline;             /* darn downloads no toolchain and no image. */
    const char *as_of;        /* `darn fix --as-of`, as "YYYY-MM-DDTHH:MM:SSZ" */
    json_t *images;           /* [HOST or HOST/NAMESPACE]: where images may come from. */
    json_t *expose, *include; /* [paths] */
    json_t *models;           /* The file's, as in config/models.h. */

    /* The guard: [globs] */
    json_t *protect, *allow, *generated;

    /* Promotion */
    json_t *pipelines;  /* {"branch", "pull_request", "files"}: each [the stages after sandbox and verify] */
    json_t *stages;     /* {NAME: {"name", "type", "approve", "auto": [fixers], and its type's options}} */
    const char *active; /* As in config/hours.h. */
    struct {
        int64_t incidents, promotions;
    } daily;
    struct {
        int64_t commits;
        uint64_t age_usec;
        bool overlap, environment;
    } stale;
} Project;

#define FOR_EACH_CHECK(name, project)                                                                                  \
    for (const Check *(name) = (project)->checks; (name) != (project)->checks + (project)->check_count; (name)++)

/* From a copy of what the loader made of it; NULL gives an empty one. */
Project *project_new(const json_t *json) __attribute__((returns_nonnull));
/* A copy in which the keys of 'changes' replace its own, and null removes one. It takes 'changes'. */
Project *project_with(const Project *project, json_t *changes) __attribute__((returns_nonnull));
void project_free(Project *project);
DEFINE_RELEASE(project_release, Project, project_free)
/* Puts project_with() in the place of *project, and frees that. */
void project_update(Project **project, json_t *changes);

/* The keys that go to a worker or to a shell, as their Options say. The caller owns the object. */
json_t *project_share(const Project *project, OptionUse receiver);
/* Likewise those that can bear on a verdict. Each stored candidate has a digest of them, and is stale if that differs.
 */
json_t *project_rules(const Project *project);

/* The 'changes' that leave a project with this one check. */
json_t *checks_of_command(const char *command);

bool project_is_last_check(const Project *project, const char *name);

/* False for the project of `darn fix`, and for one that the configuration no longer has. */
static inline bool project_is_configured(const Project *project) {
    return *project->name != '\0';
}
