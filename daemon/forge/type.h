/* What differs between forges. Private to forge/. Each function is as its namesake in forge.h, after the checks and the
 * cutting of text that all share. A new forge is one file, and one row in forge.c. */
#pragma once

#include "config/forge.h"
#include "forge/forge.h"

typedef struct ForgeType {
    ForgeKind kind;
    const char *root;       /* Of repositories, in the API. */
    bool flat_names;        /* A repository's name is one part of a path, with its slashes escaped. */
    const char *scheme;     /* Of the Authorization header. */
    const char *accept;     /* NULL for plain JSON. */
    const char *version;    /* Of GitHub's API. */
    const char *page_query; /* Asks for the longest page. */
    const char *git_user;
    const char *jobs_path, *log_name; /* A job's log is at JOBS_PATH/ID/LOG_NAME. */
    size_t body_limit;
    bool quick_actions;
    bool tests_merges;   /* It keeps a trial merge of each open pull, and its Actions check that out. */
    bool annotates_jobs; /* Annotations say why a job failed in which no step did. */
    bool lists_runs;     /* It has an API for the runs of its Actions. Only gitea.c asks. */

    int (*repository)(Forge *forge, json_t **ret_repository, Error *err);
    int (*can_write)(Forge *forge, const json_t *user, bool *ret_can, Error *err);

    int (*pull)(Forge *forge, int64_t number, json_t **ret_pull, Error *err);
    int (*pulls)(Forge *forge, json_t **ret_pulls, Error *err);
    /* Pulls in any state, among which are those of the branch. */
    int (*pulls_near)(Forge *forge, const char *branch, json_t **ret_pulls, Error *err);
    /* The pull whose trial merge this was, or 0. NULL where lists of pulls tell. */
    int (*pull_of_merge)(Forge *forge, const char *sha, int64_t *ret_number, Error *err);
    int (*pull_create)(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err);
    int (*pull_close)(Forge *forge, int64_t number, Error *err);

    /* Appends each JOB of the commit. */
    int (*jobs)(Forge *forge, const char *sha, const json_t *pull, json_t *jobs, Error *err);
    int (*jobs_rerun)(Forge *forge, const json_t *jobs, Error *err);
    int (*status_set)(Forge *forge, const char *sha, const ForgeStatus *status, Error *err);

    int (*comments)(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err);
    /* May give older ones too. */
    int (*comments_since)(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err);
    int (*comment_write)(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                         json_t **ret_comment, Error *err);

    int (*issue)(Forge *forge, int64_t number, json_t **ret_issue, Error *err);
    /* May give issues without the label too. */
    int (*issues)(Forge *forge, const char *label, json_t **ret_issues, Error *err);
    /* [{"id", "actor": USER, "time", "label", "added": bool}] */
    int (*label_events)(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_events, Error *err);
} ForgeType;

extern const ForgeType forge_github, forge_gitlab, forge_gitea, forge_forgejo;

/* Starts zeroed. */
typedef struct ForgeApp {
    Buffer key;
    uint64_t renew_usec; /* When the token is too near its end, by realtime_usec(). */
    bool can_push;
} ForgeApp;

struct Forge {
    const ForgeType *type;
    ForgeOptions options;
    json_t *project; /* Holds what the options point into. */
    char *root;      /* The repository's path in the API. */
    int (*interrupted)(Error *err);
    Buffer token;
    ForgeApp app;
    json_t *self;
    int64_t hinted_run;
    int status;           /* Of the last reply. */
    uint64_t resume_usec; /* The end of a rate limit, by monotonic_usec(). */
};

static inline bool forge_is_app(const Forge *forge) {
    return forge->app.key.size > 0;
}
