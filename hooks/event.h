/* The EVENT: what darn keeps of a forge's or Alertmanager's webhook, or of what polling found. It is small JSON, safe
 * to store: never the payload, a title, a comment's free text or a pipeline's variables.
 *
 * Ids are positive 64-bit integers. Times are microseconds since 1970. A SHA is 40 lower-case hex digits, and a REF is
 * in full and valid by git's rules. Other strings are valid UTF-8 of at most 255 bytes (a "url": 1,024) on one line,
 * but written by strangers. A key with '?' is absent, never null, when the payload does not tell.
 *
 * Every EVENT has "kind". "ignored" has "reason" (a sentence for people) and nothing else. All others have
 *   "key"      equal for two deliveries of one thing, whatever their headers say; unique only within a project and
 *              a source. A run, its job and its status are different things here: they meet in one incident.
 *   "time"?    when it happened, by the forge's clock. Deliveries come late and out of order. Pushes have none.
 *   "url"?     a page for people, http or https
 *   "repo"?    "owner/name". An organisation's hook sends every repository's events: compare it with the project's.
 *   "actor"?   {"id"?, "login"?}: who did it. It says nothing of permissions, and may be darn itself.
 *
 * "failure", "success": CI has finished with a commit. Runs that are skipped, pending or allowed to fail, runs of tags
 * and merge queues, runs that test the base (pull_request_target) and darn's own statuses are "ignored".
 *   "sha"
 *   "unit"        "run" (a workflow run or pipeline) | "job" | "check" | "suite" | "status". A success speaks only
 *                 for that unit, never for the whole commit.
 *   "name"?       the unit's: a workflow, a job, a status's context, a suite's app
 *   "conclusion"  "success"; of a failure: "failure" | "timed_out" | "cancelled" | "infrastructure".
 *                 The last two say nothing about the code.
 *   "origin"      "branch" | "fork" | "unknown". Only "branch" may be trusted.
 *   "ref"?        the branch, and only with the origin "branch": a fork's may be called main too.
 *                 GitHub names a tag's run as if it were a branch's, so that branch may not exist.
 *   "head_ref"?   the REF that CI names when the origin is not "branch": a hint, perhaps of another repository
 *   "pull"?       its number, if the payload names exactly one. Absent does not mean that there is none.
 *   "base_ref"?, "base_sha"?   of that pull
 *   "tested"?     "head": CI checked out "sha". "merge": it checked out a merge of "sha" into the base (GitHub).
 *                 "merged": "sha" is itself such a temporary merge (GitLab, which often does not tell).
 *   "run"?, "attempt"?, "job"? (the id of a job or a check)
 *   "jobs"?       [{"id"?, "name", "conclusion" (as above), "reason"? (the forge's word)}]: up to 50 that did not
 *                 pass, where the payload names them. A job, a check and a status each list themselves.
 *
 * "push": "ref" (a branch), "sha", "before"?, "origin": "branch". Tags and deletions are "ignored".
 *
 * "pull": "pull" (its number), "sha" (its head), "origin" ("branch" | "fork"), "ref"? or "head_ref"? as above,
 *   "base_ref"?, "base_sha"?, "action": "opened" (or reopened) | "updated" (new commits) | "closed" | "merged" |
 *   "labeled", the last with "labels" as for an issue.
 *
 * "comment": a new comment that holds a command; edits, and comments without one, are "ignored". "actor" is its author.
 *   "pull" or "issue" (the number), "comment": {"id", "command", "argument" ("" if none)}, as by event_command().
 *
 * "issue": an open issue has labels that it may not have had before. "issue" (its number), "action": "labeled",
 *   "labels": [up to 50 names]. These are the added ones where the forge tells, and else (Gitea, Forgejo) all, so
 *   "actor" need not be who added the one that matters: ask the API.
 *
 * "alert": "alerts": [up to 100, firing first: {"key" (the same for every repeat of one firing, and for its end),
 *   "status": "firing" | "resolved", "name" (its alertname, or ""), "labels": {up to 32}, "summary"?, "time"? (its
 *   start), "url"?}], and "omitted"?, the number that Alertmanager or darn left out. */
#pragma once

#include "forge/pull.h"

#define EVENT_TEXT_LIMIT 255
#define EVENT_LIST_LIMIT 50

typedef enum InboxKind {
    INBOX_IGNORED,
    INBOX_FAILURE,
    INBOX_SUCCESS,
    INBOX_PUSH,
    INBOX_PULL,
    INBOX_COMMENT,
    INBOX_ISSUE,
    INBOX_ALERT,
} InboxKind;

typedef enum InboxAction {
    ACTION_NONE,
    ACTION_OPENED,
    ACTION_UPDATED,
    ACTION_CLOSED,
    ACTION_MERGED,
    ACTION_LABELED
} InboxAction;
typedef enum CiUnit { CI_UNIT_NONE, CI_UNIT_RUN, CI_UNIT_JOB, CI_UNIT_CHECK, CI_UNIT_SUITE, CI_UNIT_STATUS } CiUnit;

/* An EVENT, as the code reads it. What is absent is NULL or 0. */
typedef struct InboxEvent {
    const json_t *json; /* The members borrow from it. */
    InboxKind kind;
    const char *key, *reason, *repo;
    int64_t time;
    const char *sha, *ref, *head_ref;
    HeadOrigin origin;
    int64_t pull, issue;
    InboxAction action;
    CiUnit unit;
    const char *name, *conclusion, *tested;
    int64_t run, attempt, job;
    const json_t *actor, *labels, *jobs, *alerts;
    struct {
        int64_t id;
        const char *command, *argument; /* "" unless it is a comment. */
    } comment;
} InboxEvent;

InboxEvent event_read(const json_t *json);

/* The first line that starts with "/darn" and a word, outside quotes, code blocks and HTML comments:
 * {"command": that word in lower case, which may be no known command, "argument": the rest of the line}.
 * NULL if the first 64 KiB hold none. The caller owns the result. */
json_t *event_command(const char *body);

/* A new EVENT of the kind "ignored". */
PRINTF_LIKE(1, 2) json_t *event_ignored(const char *format, ...);

/* A new string from any bytes: printable, on one line, and cut between characters to at most 'limit' bytes. */
json_t *event_text(const char *text, size_t limit);
