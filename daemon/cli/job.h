/* Runs `darnd --job` as the caller, for work that needs libraries which `darn` does not link. */
#pragma once

#include "base/json.h"

typedef struct JobWatcher {
    /* Each event but the last, borrowed. May be NULL. */
    void (*on_event)(void *userdata, const json_t *event);
    /* About ten times a second, to redraw progress. May be NULL. */
    void (*on_tick)(void *userdata);
    void *userdata;
    /* For a short job that changes the caller's files: it gets to finish, whatever signal comes. */
    bool uninterruptible;
} JobWatcher;

/* Adds "job" and "state" to the spec and blocks until the job has ended. The caller owns *ret_result, which has no
 * "event". The job's error comes back as command_error_for() its exit status. 'watcher' may be NULL.
 *
 * Ctrl-C, SIGTERM and SIGHUP reach the job as SIGTERM, and a second one kills it; once it has ended this is -EINTR. */
int job_run(const char *name, const char *state, json_t *spec, const JobWatcher *watcher, json_t **ret_result,
            Error *err);
