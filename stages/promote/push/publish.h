/* What the `push` and `pr` stages share: one commit of darn's on its way to a remote's branch.
 *
 * The journal's record "push" names the commit before it is sent. Whoever finds that record without "landed" asks the
 * remote whether the branch holds the commit, and only if not sends the same commit again. So a kill, or a reply that
 * is lost, never leads to a second commit.
 *
 * Record: {"ref", "fork"?: its URL, "commit", "expected", "tries", "before": {job: its conclusion}, "landed"?: when,
 *   "number"?: of the pull, "opened"?: {"number", "url"}, "revert"?: its commit,
 *   "reruns"?: {job: {each attempt that darn had run again: true}}}
 * Event "push": {"step", "sha", "kind": "fix" | "revert", "branch", "landed", "pull"?, "ci"?, "detail"?} */
#pragma once

#include "forge/forge.h"
#include "stages/promote/stage.h"

typedef struct Publication {
    const StageRun *run;
    Forge *forge;   /* NULL if the project has none. */
    json_t *record; /* NULL until publication_begin(). */
} Publication;

/* Reads the journal and the forge's secret, and sends nothing. */
int publication_open(const StageRun *run, Publication *ret_publication, Error *err);
void publication_release(Publication *publication);
int publication_save(const Publication *publication, Error *err);

/* Writes the commit, and the record. That starts as 'fields', which it takes: "ref", "expected" and any others. */
int publication_begin(Publication *publication, json_t *fields, Error *err);
/* Asks the remote, unless the record knows. Returns 1 if the commit has landed, else 0. */
int publication_has_landed(Publication *publication, Error *err);
/* Pushes the commit. A refusal sets the result. */
int publication_send(Publication *publication, StageResult *result, Error *err);

/* Turns an error that time may cure into a wait, and returns any other. */
int publication_postpone(const Publication *publication, int code, StageResult *result, const Error *err);

const char *publication_url(const Publication *publication);
const char *publication_branch(const Publication *publication);
ObjectId publication_id(const Publication *publication, const char *key);
/* Tells the daemon of the record's "commit" or "revert". It takes 'fields', which go into the event. */
void publication_announce(const Publication *publication, const char *key, json_t *fields);
/* Keeps a commit for as long as the incident. */
int publication_pin(const Publication *publication, const ObjectId *commit, Error *err);

/* The commit's first line; the lines that name the incident. The caller frees them. */
char *publication_subject(const StageRun *run);
char *publication_trailers(const StageRun *run);

/* What the real CI says of a commit that darn pushed, compared with what it said before. */

/* The CI that the fix is to improve on, as the record's "before"; empty if the forge will not tell. The caller owns
 * it. 'pull' may be NULL. */
int ci_watch_baseline(const Publication *publication, const json_t *pull, json_t **ret_before, Error *err);

/* A StageType's `check`. It looks once, and gives STAGE_PENDING while there is more to hear. */
int ci_watch_check(const StageRun *run, StageResult *result, Error *err);
