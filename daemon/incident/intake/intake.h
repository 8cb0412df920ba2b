/* From a signal to an incident. */
#pragma once

#include "incident/core/engine.h"

/* Stores a failure, success or file signal inside the caller's transaction, and opens its incident unless there is
 * one. -EBUSY, storing nothing, when 1,000 incidents are open. With 'pending', that stored signal is the one. */
int intake_store(Engine *engine, const Signal *signal, int64_t pending, SignalReceipt *ret_receipt, Error *err);

/* The parts of that: opening an incident that is known to be new, and hearing of a commit on a branch, which makes the
 * fixes that wait for another one stale. */
int intake_open(Engine *engine, const Signal *signal, int64_t *ret_incident, Error *err);
void intake_note_commit(Engine *engine, const char *project, const char *ref, const char *sha);
/* Opens one of which no signal is a duplicate, since its 'identity' is no commit. */
int intake_open_as(Engine *engine, const Signal *signal, const char *identity, int64_t *ret_incident, Error *err);

/* Stores a wish to check whatever 'ref' points at, for the next fetch to serve. */
int intake_request(Engine *engine, const char *project, const char *source, const char *ref, int64_t *ret_signal,
                   Error *err);

/* Where the sources deliver. */
SignalSink intake_sink(Engine *engine);
