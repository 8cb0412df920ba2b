/* Stored rows as people and scripts see them; config/openapi.json describes their keys. Call these inside a
 * transaction. The caller owns each result. 'projects' is an array of the names that may be seen, or NULL for all. */
#pragma once

#include "store/db.h"
#include "store/hash.h"
#include "store/incident.h"

/* NULL if there is no such incident. */
json_t *view_incident(Db *db, int64_t id);
int64_t view_incident_count(Db *db);
/* The ids of the open ones, waiting ones first. */
json_t *view_open_ids(Db *db);
/* At most 'limit' with ids below 'before', newest first. A 'state' of NULL is any. */
json_t *view_incidents(Db *db, const json_t *projects, const char *state, int64_t before, int64_t limit);

/* A candidate's diff, as {"patch"} for reading and {"patch_bytes"} without loss. */
json_t *view_patch(Db *db, int64_t candidate);
/* {"candidates" of the last race, "staleness_history", "events"} */
json_t *view_history(Db *db, const Incident *incident);
/* {"after": the last race's verdicts, "gates": the steps} */
json_t *view_verdicts(Db *db, const Incident *incident);
/* Who made the last race's smallest patch, preferring one that the guard refused. NULL if there is no patch. */
char *view_nearest_fixer(Db *db, const Incident *incident);

/* {"name", "paused_by", "open", "waiting"} */
json_t *view_project(Db *db, const char *name);
/* {"target", "live", "hold", "busy", "waiting"}. Projects can share a target, and only visible ones' work is shown. */
json_t *view_target(Db *db, const json_t *projects, const char *project, const char *stage, const char *target);
/* [{"project", "target", "options" of its stage}], oldest first. */
json_t *view_holds(Db *db, const json_t *projects);
/* The open ones: [{"id", "time", "kind", "subject", "incident", "text", "until"}] */
json_t *view_alerts(Db *db);

/* A hash of what may be seen, so it says nothing of other projects, does not move with them, and survives restarts. */
Hash view_cursor(Db *db, const json_t *projects);
/* While this stays the same, so does every cursor. */
int64_t view_write_count(Db *db);

/* The figures of a report. Call these inside a transaction; the caller owns each result. */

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
