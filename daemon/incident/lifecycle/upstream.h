/* What the daemon knows of upstream: the question that a fetch asks, and what becomes of its answer. */
#pragma once

#include "incident/core/engine.h"

/* The spec of a fetch job, which the caller owns; NULL if there is nothing to fetch. */
json_t *upstream_spec(Engine *engine, const Project *project, bool is_poll);
/* Stores that job's answer, in a transaction of its own. */
int upstream_record(Engine *engine, const json_t *spec, const JobEnd *end, Error *err);

/* An incident as a SUBJECT of job/promote/promote.h. The caller owns it. */
json_t *upstream_subject(Db *db, int64_t incident);
/* Adds a measure, unless it is NULL, to the incident's history of staleness. */
void upstream_note_measure(Db *db, int64_t incident, const char *gate, const json_t *measure);
