/* One sandbox: a volume, and a container while it is started. Counted, and safe from threads. */
#pragma once

#include "base/json.h"
#include "sandbox/client.h"
#include "sandbox/service/container.h"
#include "sandbox/service/volume.h"

typedef struct Sandbox {
    /* These do not change once the registry lists it. */
    SandboxName name;
    uid_t uid;
    const void *owner; /* The connection it dies with; NULL for a named sandbox. */
    char *root;
    json_t *labels;
    uint64_t created_usec;
    const Host *host;
    const Runtime *runtime;
    Volume *volume;
    Volume *origin; /* Frozen, and shared with its siblings. NULL unless it is a fork. */

    atomic_uint references;
    pthread_mutex_t mutex; /* Guards the rest. */
    Volume *frozen;        /* A copy that still equals 'volume', so that further forks need no flush. */
    Container *container;
    unsigned starts;  /* Tells one container from the next. */
    unsigned writers; /* Commands and uploads under way. */
    bool closed;
} Sandbox;

/* The caller fills in the first group of fields, which the sandbox then owns. */
Sandbox *sandbox_new(void);
Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unref(Sandbox *sandbox);
DEFINE_RELEASE(sandbox_release, Sandbox, sandbox_unref)

/* Ends its processes and refuses further work. */
void sandbox_close(Sandbox *sandbox);

/* A frozen copy of its files as they are. The caller owns the reference. */
int sandbox_freeze(Sandbox *sandbox, Volume **ret_frozen, Error *err);

/* Bracket everything that may change its files. When the last writer leaves an unnamed sandbox, its container
 * stops. sandbox_write_end() fails if the sandbox was closed in between. */
int sandbox_write_begin(Sandbox *sandbox, Error *err);
int sandbox_write_end(Sandbox *sandbox, Error *err);

/* For a writer: starts the container if need be, and gives a control socket that the caller closes. */
int sandbox_start(Sandbox *sandbox, int *ret_control_fd, unsigned *ret_start, Error *err);
/* Kills the container, if it is still the one from that start. */
void sandbox_stop(Sandbox *sandbox, unsigned start);
