/* What happened in a period, and what is left for a person. */
#pragma once

#include "incident/core/engine.h"

#define REPORT_LIST_LIMIT 50

typedef struct Period {
    uint64_t since, until; /* As realtime_usec() gives them; 'until' is not part of it. */
} Period;

/* Each is a duration back from now ("12h"), a local "2025-03-01" or "2025-03-01 18:00", or RFC 3339. NULL is 18:00
 * on the day before 'until', and now. -EINVAL says what to write. */
int period_parse(const char *since, const char *until, Period *ret_period, Error *err);

/* Call it inside a transaction; the caller owns the result. 'projects' is an array of names, or NULL for all, and
 * only then are there alerts.
 *   {"since", "until", "projects",
 *    as things are now: "needs_human", "waiting", "working" (the other open ones): [ENTRY],
 *      "holds": [{"target", "stage", "project", "incident", "time"}], "alerts",
 *    ended in the period: "fixed" (verified), "promoted", "rolled_back", "unfixed" (also flaky and infra): [ENTRY],
 *    "counts": {each list of ENTRY, and "other" (not-reproduced, superseded, rejected): its full length},
 *    "outcomes": {final state: n}, "by_project": [{"project", "outcomes"}], "by_hour": [{"time", "outcomes"}],
 *    "fixers": [{"fixer", "tried", "passed", "won"}], "cost": {"tokens", "micros", "turns"}, "models": the same
 *    with "model", "usage": {"cpu_seconds", "peak_memory", "disk_bytes", "network_bytes"}}
 * A list has its newest REPORT_LIST_LIMIT entries, oldest first. Hours in which nothing ended are left out. */
json_t *report_build(Engine *engine, Period period, const json_t *projects);

/* ENTRY: a row of `darn queue --json`, with "failed_check", "culprit" (without its diff) and "url", or NULL. */
json_t *report_entry(Engine *engine, int64_t incident);
