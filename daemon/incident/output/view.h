/* Incidents as people and scripts see them. Call these inside a transaction; the caller owns each result. */
#pragma once

#include "incident/core/engine.h"

/* NULL if there is no such incident. */
json_t *view_incident(Db *db, int64_t id);

/* The open incidents, waiting ones first, each with its pipeline and what approving it would do. */
json_t *view_queue(Engine *engine);
/* The same of one incident, open or not. NULL if there is none. */
json_t *view_queued(Engine *engine, int64_t id);

/* The incident with its pipeline, candidates, staleness and history. */
json_t *view_details(const IncidentTxn *txn);

/* A candidate's diff, as {"patch"} for reading and {"patch_bytes"} without loss. */
json_t *view_patch(Db *db, int64_t candidate);

/* Spells the microseconds under 'key' as a timestamp, if the row has them. Returns the row, which may be NULL. */
json_t *view_time(json_t *row, const char *key);
/* The same for each row's "time". */
json_t *view_times(json_t *rows);
