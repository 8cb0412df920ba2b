/* An orderly stop. Threads block in calls to the sandbox service, so a signal destroys their sandboxes: the calls
 * return, and each thread unwinds through its usual cleanup. */
#pragma once

#include "base/error.h"

/* From here on SIGTERM, SIGINT and SIGHUP interrupt the work instead of ending the process. Call it once, before any
 * other thread starts. */
int interrupt_watch(const char *state, Error *err);

/* -EINTR once a signal came. */
int interrupt_check(Error *err);

/* Names a sandbox to destroy on a signal, and fails like interrupt_check(). Forget it before disconnecting. */
int interrupt_track(const char *sandbox, Error *err);
void interrupt_forget(const char *sandbox);
