/* How the process of one tool call is cancelled. SIGTERM hangs up on the connections that run commands, so the service
 * kills those, and the call unwinds as after any error: it is still charged, and still cleans up. */
#pragma once

#include "sandbox/client.h"

#define CANCEL_CONNECTION_LIMIT 10

void cancel_watch(void);
/* -EINTR once the call is cancelled. */
int cancel_check(Error *err);

/* A connection that cancelling hangs up on. Starts zeroed. */
typedef struct Cancellable {
    SandboxClient *client;
    _Atomic int *slot;
} Cancellable;

/* Release it also after a failure. */
int cancellable_connect(const char *state, Cancellable *connection, Error *err);
void cancellable_release(Cancellable *connection);
