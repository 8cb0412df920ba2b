/* Prometheus metrics. The database's triggers keep tallies, so a scrape reads no history, and counters outlast both
 * restarts and the rows that they counted. Call these inside a transaction. */
#pragma once

#include "store/db.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Appends the text format. 'projects' is an array of names, or NULL for all, and only then are
 * there figures that belong to no project. */
void metrics_write(Db *db, const char *state, const json_t *projects, Buffer *out);

/* Starts the configured projects' series at zero, since Prometheus sees no increase in a series' first sample. */
void metrics_prepare(Db *db, const json_t *config);
