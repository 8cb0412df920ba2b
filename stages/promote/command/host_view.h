/* What a stage's command sees: the host, without darn's secrets, state and environment, and with what the operator
 * hands the stage. */
#pragma once

#include "base/confine/confine.h"
#include "stages/promote/stage.h"

/* Starts zeroed. */
typedef struct HostView {
    Confinement confinement;
    Strings env; /* As for a Process. */
} HostView;

/* The options that hold the stage's "credentials", "env" and "user_manager". They are today's while the stage is still
 * configured, so that an old step can be rolled back after a key has moved. */
const json_t *host_command_grants(const StageRun *run);

/* For a command that runs in 'directory' with these further 'variables'. Release the view also after a failure. */
int host_view_build(const StageRun *run, const char *directory, const json_t *variables, HostView *view, Error *err);
void host_view_release(HostView *view);
