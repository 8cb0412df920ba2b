/* From a signal to an incident. */
#pragma once

#include "incident/engine.h"

/* Stores a failure, success or file signal inside the caller's transaction, and opens its incident unless there is
 * one. -EBUSY, storing nothing, when 1,000 incidents are open. With 'pending', that stored signal is the one. */
int intake_store(Engine *engine, const Signal *signal, int64_t pending, SignalReceipt *ret_receipt, Error *err);

/* Stores a wish to check whatever 'ref' points at, for the next fetch to serve. */
int intake_request(Engine *engine, const char *project, const char *source, const char *ref, int64_t *ret_signal,
                   Error *err);

/* Where the sources deliver. */
SignalSink intake_sink(Engine *engine);
