/* Adds to the rows of store/records/views.h what follows from the configuration.
 * Call these inside a transaction; the caller owns each result. */
#pragma once

#include "incident/core/engine.h"
#include "store/records/views.h"

/* The incident with its pipeline and what approving it would do. NULL if there is none. */
json_t *view_queued(Engine *engine, int64_t id);

/* The incident with its pipeline, candidates, staleness and history. */
json_t *view_details(const IncidentTxn *txn);

/* What is live where: a Target of config/openapi.json for each configured stage that has one place, and for each other
 * hold. 'projects' is an array of names, or NULL for all. */
json_t *view_targets(const Engine *engine, const json_t *projects);

/* What happened in a period, and what is left for a person. */

/* Each is a duration back from now ("12h"), a local "2025-03-01" or "2025-03-01 18:00", or RFC 3339. NULL is 18:00
 * on the day before 'until', and now. -EINVAL says what to write. */
int period_parse(const char *since, const char *until, Period *ret_period, Error *err);

/* report_read(), with an ENTRY in place of each id. Call these two inside a transaction; the caller owns each result.
 */
json_t *report_build(Engine *engine, Period period, const json_t *projects);

/* ENTRY: a row of `darn queue --json`, with "failed_check", "culprit" (without its diff) and "url", or NULL. */
json_t *report_entry(Engine *engine, int64_t incident);
