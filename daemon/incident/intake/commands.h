/* `/darn fix`, `approve`, `reject` and `retry`, from comments on a forge. */
#pragma once

#include "incident/core/engine.h"
#include "job/forge/triage.h"
#include "store/intake/signals.h"

/* Carries out a comment's command for an incident, which may be 0, or refuses it, and records which, inside the
 * caller's transaction. A 'refusal' is why a writer's `fix` led to no incident; it may be NULL. */
SignalReceipt command_apply(Engine *engine, const Project *project, const InboxEvent *event,
                            const EventFinding *finding, int64_t incident_id, const char *refusal);
