/* Forks that are made and started ahead of need. A spare is handed out only while the frozen copy that it came from is
 * still its parent's, and every write to the parent drops that copy first. */
#pragma once

#include "sandbox/service/sandbox.h"

/* Hold the parent's lock. A spare that is up to date and fits the policy, or NULL. The caller owns it. */
Sandbox *spares_take(Sandbox *parent, const json_t *policy);

/* Drops stale spares and makes at most one. Returns when to call it again, on the monotonic clock. */
uint64_t spares_tend(Sandbox *parent);
/* Drops those that are stale or no longer wanted. */
void spares_prune(Sandbox *parent);

/* One fork is often followed by more, so a parent with no spares keeps one for a while. Needs its lock. */
void spares_expect(Sandbox *parent);
