/* From a signal that names a commit to its incident. Call these inside a transaction. Both fail with -EBUSY, and open
 * nothing, when too many incidents are open. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

/* Stores a signal of any kind but SIGNAL_POLL and SIGNAL_EVENT, and opens its incident unless there is one. It takes
 * the place of the pending 'request', unless that is 0. */
int signal_take(Engine *engine, const Signal *signal, int64_t request, SignalReceipt *ret_receipt, Error *err);

/* Opens an incident that is known to be new, and stores no signal. A later one with this 'identity' is a duplicate. */
int signal_open_incident(Engine *engine, const Signal *signal, const char *identity, int64_t *ret_incident, Error *err);
