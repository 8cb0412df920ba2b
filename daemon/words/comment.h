/* The text of darn's comment on a pull or an issue.
 *
 * FACTS: {"project", "notice"?: {"login", "command", "text"} (a command that was refused), and with an incident:
 *   "id", "sha", "merged"?, "state", "stage", "reason"?, "undoing": bool, "on_issue": bool, "outdated": bool,
 *   "jobs"? (of store/incident.h), "site" (the forge's address), "failure"? (what the race found),
 *   "checks": [names], "staleness"?,
 *   "candidates": [{"fixer", "verdict", "reason", "flags", "added", "removed"}],
 *   "fix"?: {"fixer", "verdict", "reason", "digest", "base", "flags", "added", "removed", "patch" (json_bytes),
 *            "masked"? (a secret was taken out of the patch)},
 *   "approval"?: "comment" | "terminal" (where one is wanted from), "action"? (the type of the stage that waits),
 *   "group"?: {"id", "ref", "state"},
 *   "pushes"?: [as by pushes_view(), with "earlier" on those of the incident that made this one's commit]} */
#pragma once

#include "base/json.h"

#define COMMENT_LEAST_LIMIT 8192

/* The hidden line that starts a project's comments. The caller frees it. */
char *comment_marker(const char *project);

/* At most 'limit' bytes, which must be COMMENT_LEAST_LIMIT or more. The caller frees it. *ret_exact says whether it
 * shows the patch whole and unchanged. */
char *comment_render(const json_t *facts, size_t limit, bool *ret_exact);

/* One static sentence without anybody's text, for the heading and the commit status. */
const char *comment_headline(const json_t *facts);
