/* What runs for a project whether or not it has incidents: its timers, its fetches and its file watcher. */
#pragma once

#include "incident/core/engine.h"

int feeds_start(Engine *engine, Error *err);
void feeds_stop(Engine *engine);

/* Fetches soon, serves the stored requests to check a ref, and measures the open incidents' staleness. 'is_poll' also
 * fetches the project's branch and, with `poll_check`, opens an incident for a new tip. */
void feed_fetch(Engine *engine, const char *project, bool is_poll);
