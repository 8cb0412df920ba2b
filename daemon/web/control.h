/* The Unix socket for `darn`: one JSON line in (web/calls.h), and one out, {"result"} or {"error", "exit"}. It admits
 * root, the daemon's user and, where the state directory belongs to group darn, that group. */
#pragma once

#include "incident/engine.h"

typedef struct Control Control;

/* The caller holds the state directory's lock. */
int control_start(Engine *engine, Control **ret_control, Error *err);
/* Looks again at the calls that wait for something. */
void control_resume(Control *control);
void control_free(Control *control);
DEFINE_RELEASE(control_release, Control, control_free)
