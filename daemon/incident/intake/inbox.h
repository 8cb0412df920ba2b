/* The inbox: every EVENT of hooks/event.h, with what became of it. One that needs the forge's API has no result until
 * triage has asked. Call these inside a transaction; any number may share one. */
#pragma once

#include "incident/core/engine.h"

/* Stores a SIGNAL_EVENT, and applies it at once if no API is needed. A duplicate writes nothing. -EBUSY, changing
 * nothing, when the queue is full. The receipt's reason lasts until the next call. */
int inbox_store(Engine *engine, const Signal *signal, SignalReceipt *ret_receipt, Error *err);

/* The newest signals of all kinds, of one project or with NULL of all, oldest first:
 * [{"time", "project", "source", "kind", "ref", "sha", "pull", "issue", "result", "reason", "incident",
 * "age_seconds"}]. The caller owns it. */
json_t *inbox_list(Db *db, const char *project, int64_t limit);
