/* The figures of a report. Call these inside a transaction; the caller owns each result. */
#pragma once

#include "store/db.h"

#define REPORT_LIST_LIMIT 50

typedef struct Period {
    uint64_t since, until; /* As realtime_usec() gives them; 'until' is not part of it. */
} Period;

/* The keys that hold lists of incidents, ending with NULL. */
extern const char *const report_lists[];

/* 'projects' is an array of names, or NULL for all, and only then are there alerts.
 *   {"since", "until", "projects",
 *    as things are now: "needs_human", "waiting", "working" (the other open ones): [ids],
 *      "holds": [{"target", "stage", "project", "incident", "time"}], "alerts",
 *    ended in the period: "fixed" (verified), "promoted", "rolled_back", "unfixed" (also flaky and infra): [ids],
 *    "counts": {each of those lists, and "other" (not-reproduced, superseded, rejected): its full length},
 *    "outcomes": {final state: n}, "by_project": [{"project", "outcomes"}], "by_hour": [{"time", "outcomes"}],
 *    "fixers": [{"fixer", "tried", "passed", "won"}], "cost": {"tokens", "micros", "turns"}, "models": the same
 *    with "model", "usage": {"cpu_seconds", "peak_memory", "disk_bytes", "network_bytes"}}
 * A list has its newest REPORT_LIST_LIMIT entries, oldest first. Hours in which nothing ended are left out. */
json_t *report_read(Db *db, Period period, const json_t *projects);

/* {"failed_check", "culprit" without its diff} */
json_t *report_failure(Db *db, int64_t incident);
