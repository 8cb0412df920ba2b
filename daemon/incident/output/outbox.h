/* Keeps one comment on each pull or issue, and its commit status, in step with the newest incident there.
 * store/records/outbox.h explains how that survives a crash. */
#pragma once

#include "incident/core/engine.h"

/* Starts the jobs that are due, one per project at most. Call it in every round, outside a transaction. */
void outbox_advance(Engine *engine);
/* Kills the jobs. */
void outbox_stop(Engine *engine);
