#pragma once

#include "base/json.h"
#include "job/job.h"

/* Brings darn's comment on one pull or issue, and then its commit status, up to date. Safe to repeat.
 * Spec: {"project", "facts": FACTS of words/comment.h, "thread": "pull" | "issue", "number", "comment"? (its id),
 *   "body"?, "status"? (digests of what is known to be posted), "url"?, "may_create": bool}
 * Once the comment is right it sends {"event": "comment", "id" (0 if there is none), "url", "body", "time" (of its
 *   last change, by the forge's clock), "exact" (it shows the whole patch), "created" (just now)}.
 * Result: {"body"? (if it needed no change), "status"?, "wrote": bool, "error"?, "wait"? (usec, after a rate limit),
 *   "warning"? (the status was refused for good)} */
int job_post(const Job *job, json_t *result, Error *err);
