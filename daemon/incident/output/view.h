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
