/* What runs for a project whether or not it has incidents: its timers, its fetches and its file watcher. */
#pragma once

#include "incident/core/engine.h"

int feeds_start(Engine *engine, Error *err);
void feeds_stop(Engine *engine);

/* Fetches soon, serves the stored requests to check a ref, and measures the open incidents' staleness. 'is_poll' also
 * fetches the project's branch and, with `poll_check`, opens an incident for a new tip. The fetch starts
 * from the event loop, so this may be called inside a transaction. */
void feed_fetch(Engine *engine, const char *project, bool is_poll);

/* Stores a request to check whatever 'ref' points at, inside the caller's transaction, and asks for the fetch that
 * serves it. Returns the request's id. */
int64_t feed_request(Engine *engine, const char *project, const char *source, const char *ref);
