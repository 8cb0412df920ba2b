/* One repository on GitHub, GitLab, Gitea or Forgejo, through its API. Every call blocks, so it is for jobs, and from
 * one thread at a time. The caller owns each *ret_. All text comes from strangers; no message holds a secret.
 *
 * Errors:
 *   -EAGAIN        a rate limit; nothing was done. Try again after forge_wait_usec().
 *   -EHOSTUNREACH  the network, a timeout or a 5xx. Worth another try, but A WRITE MAY HAVE HAPPENED: look first.
 *   -ENOENT        no such thing, or the token may not see it      -EACCES  the token is refused, or lacks a permission
 *   -EEXIST        the pull exists already                         -EINVAL  the forge refused what was sent
 *   -EKEYREJECTED  the certificate is not trusted                  -EPROTO  a reply that makes no sense
 *   -E2BIG         a list has more than FORGE_PAGE_LIMIT pages. No list is ever returned in part.
 *
 * Ids are 64-bit integers. Times are microseconds since 1970, and 0 if unknown. A key with '?' may be absent or null.
 * USER     {"id", "login", "bot": bool}
 * PULL     {"number", "url", "title", "body", "state": "open" | "closed" | "merged", "draft": bool, "author": USER,
 *           "labels": [names], "updated", "origin": "branch" | "fork" (also if the head's repository is gone),
 *           "head_sha", "head_ref" (a short name, in the head's repository), "head_url"? (to clone that over HTTP),
 *           "base_ref" (short), "base_sha" (may lag behind the branch), "fetch_ref" (the head, in our repository),
 *           "merge_ref"?, "merge_sha"? (the forge's trial merge of an open pull; it moves with the base),
 *           "can_push": bool (open, and a branch or a fork that lets maintainers edit; a push may still be refused)}
 *          In a list, a fork's "can_push" may be false and its "head_url" absent: forge_pull() knows.
 * JOB      {"id" (0 for a status), "kind": "job" | "check" | "status" (another CI's, with no log), "name",
 *           "workflow"?, "run"?, "attempt"?, "url", "time", "has_log": bool,
 *           "conclusion": "success" | "failure" | "cancelled" | "skipped" | "pending",
 *           "optional": bool (allowed to fail), "labels": [the runner's], "os"?: "linux" | "windows" | "macos",
 *           "step"? (the first that failed), "detail"? (the forge's own words),
 *           "reason"? (why a job that did not pass says nothing about the code):
 *               "cancelled" | "billing" | "runner" (lost, or never found) | "infrastructure",
 *           "timed_out": bool, "event"? (what started the run), "ref"? (short, as the forge gives it), "pull"?,
 *           "tested": "head" | "merge" | "other" (as pull_request_target, which checks out the base),
 *           "tested_sha"?, "base_sha"? (the merge and the base that went into it, where the forge tells)}
 *          A rerun has another "id" or "attempt". Pass a JOB on whole: it may have further keys for forge_job_log().
 * CI       {"state": "failure" (some job that is not optional) | "pending" | "cancelled" | "success" | "none",
 *           "complete": bool (no job is pending), "jobs": [JOB]}
 * COMMENT  {"id", "number" (of its pull or issue), "pull": bool, "author": USER, "body", "url", "created", "updated"}
 * ISSUE    {"number", "url", "title", "body", "state": "open" | "closed", "author": USER, "labels": [names], "updated"}
 */
#pragma once

#include "base/json.h"
#include "config/config.h"
#include "config/project.h"
#include "forge/pull.h"

#define FORGE_PAGE_LIMIT 40
/* The name of darn's own commit status. */
#define FORGE_STATUS_NAME "darn"
/* That status, and those with names below it ("darn/..."), are never part of a CI. */
bool forge_status_is_own(const char *name);

typedef struct Forge Forge;

/* Walks the types of forge, for the configuration loader. */
const ForgeKind *forge_kind_at(size_t index);

/* GitLab numbers its issues and its merge requests separately. */
typedef enum ForgeThread { FORGE_PULL, FORGE_ISSUE } ForgeThread;

/* Takes a PROJECT, and reads its secret; sends nothing. -ENOENT if it has no "forge". 'interrupted' is as in
 * HttpRequest, and may be NULL. An App's token is asked for at the first call, and lives only in this process. */
int forge_open(const Project *project, int (*interrupted)(Error *err), Forge **ret_forge, Error *err);
void forge_free(Forge *forge);
DEFINE_RELEASE(forge_release, Forge, forge_free)

/* After -EAGAIN: from a second to an hour. Until it has passed, every call fails in that way without sending. */
uint64_t forge_wait_usec(const Forge *forge);
/* Whether the same call may succeed later with nobody's help. */
static inline bool forge_error_passes(int code) {
    return code == -EAGAIN || code == -EHOSTUNREACH || code == -EINTR;
}

/* The USER that darn's comments come from. */
int forge_self(Forge *forge, json_t **ret_user, Error *err);
/* {"id", "name", "url", "clone_url", "default_branch", "private": bool, "can_push": bool} */
int forge_repository(Forge *forge, json_t **ret_repository, Error *err);
/* Whether the API confirms that a USER ("id" and "login") may write to the repository. A stranger is no error.
 * -EACCES if the forge will not tell darn, as Gitea may not in an organisation. */
int forge_can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err);
/* For git over HTTP. *ret_user is static. Release the password with secret_release(). */
int forge_git_credentials(Forge *forge, const char **ret_user, Buffer *ret_password, Error *err);

int forge_pull(Forge *forge, int64_t number, json_t **ret_pull, Error *err);
/* [PULL], all that are open. */
int forge_pulls(Forge *forge, json_t **ret_pulls, Error *err);
/* [PULL], in full: the open ones, from forks too, whose head or trial merge is 'sha'. */
int forge_pulls_of_commit(Forge *forge, const char *sha, json_t **ret_pulls, Error *err);
/* The newest PULL, in any state, from this branch of our own repository. *ret_pull is NULL if there is none.
 * On Gitea and Forgejo, only the 200 last changed of the closed ones are searched. */
int forge_pull_of_branch(Forge *forge, const char *branch, json_t **ret_pull, Error *err);

typedef struct ForgeProposal {
    const char *head, *base; /* Short names of our own branches. */
    const char *title, *body;
    bool draft;
} ForgeProposal;

/* Safe to repeat: if that branch has an open pull into 'base', that is the result. Text is cut to fit. */
int forge_pull_open(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err);
int forge_pull_close(Forge *forge, int64_t number, Error *err);

/* Each outranks those before it. */
typedef enum ForgeCiState {
    FORGE_CI_NONE,
    FORGE_CI_SUCCESS,
    FORGE_CI_CANCELLED,
    FORGE_CI_PENDING,
    FORGE_CI_FAILURE
} ForgeCiState;
extern const char *const forge_ci_state_names[];
/* Of a CI, which may be NULL. */
ForgeCiState forge_ci_state(const json_t *ci);

/* The CI of a commit: the latest attempt of each job, child pipelines included. Give the PULL whose head it is, or
 * NULL: GitLab files the pipelines of a merged result under the merge request, and not under its head. */
int forge_ci(Forge *forge, const char *sha, const json_t *pull, json_t **ret_ci, Error *err);
/* Names a run that a webhook told of, for the next forge_ci(); 0 names none. Sends nothing. Gitea lists runs only to a
 * repository's owner: for others, the jobs of runs that were not named come as statuses, with no log or labels. */
void forge_run_hint(Forge *forge, int64_t id);
/* The end of a JOB's log, cleaned as by forge/log.h: {"text" (at most 'limit' bytes), "cut": bool, "reason"? (as in
 * JOB, where only the log tells), "merge"?: {"sha", "head", "base"} (what the job says it checked out: a hint, since
 * the code under test writes the log too)}. -ENOENT if there is none, or no longer. */
int forge_job_log(Forge *forge, const json_t *job, size_t limit, json_t **ret_log, Error *err);
/* Runs failed JOBs again, once their runs have ended; on Actions, with the other failed jobs of those runs.
 * -EOPNOTSUPP, with nothing sent, if one is another CI's. */
int forge_jobs_rerun(Forge *forge, const json_t *jobs, Error *err);

/* [COMMENT] of one pull or issue, oldest first, without the forge's own notes. */
int forge_comments(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err);
/* [COMMENT] of all pulls and issues, written or edited at or after that time, oldest first. */
int forge_comments_since(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err);
/* The oldest COMMENT that darn itself wrote and that starts with 'marker': anyone can copy a marker, and darn's account
 * may quote one. *ret_comment is NULL if there is none. */
int forge_comment_find(Forge *forge, ForgeThread thread, int64_t number, const char *marker, json_t **ret_comment,
                       Error *err);
/* Creates a COMMENT if 'id' is 0, else edits that one (-ENOENT if it was deleted). It is sent once, never repeated.
 * A body past forge_body_limit() bytes loses its end, so put a marker first. On GitLab, a line that would be a quick
 * action ("/merge") is defused with a leading space, here and in a pull's body. */
int forge_comment_write(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                        json_t **ret_comment, Error *err);
size_t forge_body_limit(const Forge *forge);

typedef struct ForgeStatus {
    const char *state;       /* "pending", "success" or "failure" */
    const char *description; /* Cut to fit. */
    const char *url;         /* May be NULL. */
} ForgeStatus;

/* Sets darn's status on a commit. Safe to repeat. Whether to is the caller's choice: see ForgeOptions.status. */
int forge_status_set(Forge *forge, const char *sha, const ForgeStatus *status, Error *err);

int forge_issue(Forge *forge, int64_t number, json_t **ret_issue, Error *err);
/* [ISSUE]: the open ones with this label, and no pulls. */
int forge_issues(Forge *forge, const char *label, json_t **ret_issues, Error *err);
/* Who last put the label on: {"id" (of that event), "actor": USER, "time"}. NULL if nobody did, or it was taken off. */
int forge_labelling(Forge *forge, ForgeThread thread, int64_t number, const char *label, json_t **ret_labelling,
                    Error *err);
