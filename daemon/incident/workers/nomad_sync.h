/* Keeps Nomad's jobs in step with the assignments of incident/workers/remote.h, by one `nomad` job at a time. Each
 * assignment has a row in 'dispatches', in one of these states:
 *
 *   due     Nomad does not have its job                  taken  Nomad has it, and is asked now and then how it fares
 *   unsure  a dispatch was begun, with no answer stored  over   it runs no more, or never did
 *
 * 'unsure' is stored before the request leaves. From there darn looks for the job before it dispatches again, because
 * a new payload voids the token in the old one. The key is also Nomad's idempotency token, so a request that arrives
 * late makes no second job. The job of a closed assignment is stopped; the assignment of a dead job is revoked, and
 * counted as 'lost'. 'news' is what keeps the job from running, for people. */
#pragma once

#include "incident/core/engine.h"

int nomad_sync_start(Engine *engine, Error *err);
/* Asks Nomad whatever is due. */
void nomad_sync_advance(Engine *engine);
/* Leaves the workers running. */
void nomad_sync_stop(Engine *engine);
