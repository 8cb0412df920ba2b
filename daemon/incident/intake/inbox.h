/* The way into the inbox (store/intake/inbox.h). */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

/* Stores a SIGNAL_EVENT inside the caller's transaction, and applies it at once if no API is needed. Returns 1 if it is
 * left for triage. A duplicate writes nothing. -EBUSY, changing nothing, when the queue is full. */
int inbox_take(Engine *engine, const Signal *signal, SignalReceipt *ret_receipt, Error *err);
