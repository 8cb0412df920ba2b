/* Keeps Nomad's jobs in step with the dispatches of store/workers/assignments.h, by one `nomad` job at a time.
 *
 * DISPATCH_UNSURE is stored before the request leaves. From there darn looks for the job before it dispatches again,
 * because a new payload voids the token in the old one. The key is also Nomad's idempotency token, so a request that
 * arrives late makes no second job. The job of a closed assignment is stopped; the assignment of a dead job is revoked.
 */
#pragma once

#include "incident/core/engine.h"

int nomad_sync_start(Engine *engine, Error *err);
/* Asks Nomad whatever is due. */
void nomad_sync_advance(Engine *engine);
/* Leaves the workers running. */
void nomad_sync_stop(Engine *engine);
