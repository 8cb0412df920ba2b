/* The Unix socket for `darn`: one JSON line in (web/calls/calls.h), and one out, {"result"} or {"error", "exit"}. It
 * admits root, the daemon's user and, where the state directory belongs to group darn, that group. */
#pragma once

#include "incident/core/engine.h"

typedef struct ControlSocket ControlSocket;

/* The caller holds the state directory's lock. */
int control_start(Engine *engine, ControlSocket **ret_control, Error *err);
/* Looks again at the calls that wait for something. */
void control_resume(ControlSocket *control);
void control_free(ControlSocket *control);
DEFINE_RELEASE(control_release, ControlSocket, control_free)
