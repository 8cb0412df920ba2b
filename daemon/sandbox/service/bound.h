/* Holding the sandboxes of a user who is bound to a profile to that profile. Each 'profile' is one of sandbox/terms.h,
 * or NULL for a user who is not bound, whom nothing here refuses. */
#pragma once

#include "sandbox/service/sandbox.h"

/* Narrows the 'policy' that a new sandbox would get. -EPERM if 'wanted' goes beyond the profile. */
int bound_policy(const json_t *profile, const json_t *wanted, json_t *policy, Error *err);

/* -EPERM if the profile has folders and a project at 'root' would be a copy of another. */
int bound_check_root(const json_t *profile, const char *root, Error *err);

/* Charges the sandbox's CPU time, lowers its policy to what its user's profile now is, and ends its processes if that
 * changed or the day's budget is spent. Call it often while it has processes; 'settled' says that it may have none from
 * now on. It takes the sandbox's lock, but only for a user who is or was bound. After a failure nothing may run in it.
 */
int bound_tend(Sandbox *sandbox, bool settled, Error *err);
