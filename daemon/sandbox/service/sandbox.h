/* One sandbox: a volume, and a container while it is started. Counted, and safe from threads.
 *
 * Locks are taken in this order: a sandbox's, a spare's of that sandbox, the registry's. */
#pragma once

#include "sandbox/client.h"
#include "sandbox/service/isolation/cgroup.h"
#include "sandbox/service/isolation/container.h"
#include "sandbox/service/isolation/gateway_socket.h"
#include "sandbox/service/settings.h"
#include "sandbox/service/storage/history.h"

/* How long lingering processes have been idle. Times are on the monotonic clock. */
typedef struct Idle {
    uint64_t since_usec; /* 0 starts the count anew. */
    uint64_t slice_began_usec, cpu_usec, retry_usec;
    Error refusal; /* Why they were not hibernated when it was time. */
} Idle;

typedef struct Sandbox {
    /* These do not change once the registry lists it. */
    Pool *pool;
    const Host *host;
    const Settings *settings;
    uid_t uid;
    char *root;
    json_t *_Atomic policy; /* But see sandbox_replace_policy(). */
    json_t *expose;         /* From expose_admit(), or NULL. */
    uint64_t created_usec;

    /* These change only under both our lock and the registry's. */
    SandboxName name;
    const void *owner; /* The connection it dies with; NULL for a named sandbox. */

    atomic_uint references;
    atomic_uint spares_wanted;
    atomic_bool is_base;   /* It was forked. */
    atomic_bool lingers;   /* A command may have left processes running. */
    pthread_mutex_t mutex; /* Guards the rest. */
    json_t *labels;        /* Replaced, never edited. */
    TagHistory history;
    Volume *volume;
    Volume *frozen; /* A copy that still equals 'volume', so that further forks need no flush. */
    Volume *images; /* Its processes, while it hibernates. */
    Idle idle;
    Container *container;
    Cgroup *cgroup;
    GatewaySocket gateway_socket;
    SandboxUsage past;       /* What it used before this service started. */
    unsigned starts;         /* Tells one container from the next. */
    unsigned services_start; /* The last of those in which services were started. */
    unsigned writers;        /* Commands and uploads under way. */
    uint64_t pool_mark;      /* For pool_watch(), while it lingers. */
    bool used;               /* The container was given a command. */
    bool closed;

    json_t *_Atomic profile; /* That its user was last seen bound to, or NULL. Without the lock, only test it. */
    uint64_t charged_usec;   /* How much of its cgroup's CPU time is accounted for. */
    json_t *old_policies;    /* Other threads may still be reading them. */
    Strings hidden;          /* The secret files that its container was started without; sorted. */
    Buffer notices;          /* What else it was started without, as lines for a command that fails. */
    unsigned halted_start;   /* The last start that sandbox_halt() ended, and why. */
    Error halted_why;

    struct Sandbox *spares[SANDBOX_SPARE_LIMIT]; /* Unlisted, each with the copy that it came from as its 'frozen'. */
    size_t spare_count;
    _Atomic uint64_t spares_until_usec; /* When the one that nobody asked for goes, on the monotonic clock; else 0. */
    uint64_t spares_due_usec;           /* None is made before then, on the monotonic clock. */
} Sandbox;

/* The caller fills in the first two groups of fields, the labels and the volume, which the sandbox then owns. */
Sandbox *sandbox_new(Pool *pool, const Host *host, const Settings *settings);
/* With the parent's user, root, policy and exposed paths. */
Sandbox *sandbox_new_like(const Sandbox *parent);
Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unref(Sandbox *sandbox);
DEFINE_RELEASE(sandbox_release, Sandbox, sandbox_unref)

/* On the real-time clock; UINT64_MAX if it has no time to live. */
uint64_t sandbox_expiry(const Sandbox *sandbox);

/* Ends its processes, drops its spares and refuses further work. */
void sandbox_close(Sandbox *sandbox);
/* As sandbox_describe() gives it. The caller owns it. */
json_t *sandbox_to_json(Sandbox *sandbox);

/* Bracket everything that may change its files. The caller owns the reference to the volume. The second fails if the
 * sandbox was closed or rolled back in between. */
int sandbox_write_begin(Sandbox *sandbox, Volume **ret_volume, Error *err);
int sandbox_write_end(Sandbox *sandbox, const Volume *volume, Error *err);

typedef struct Start {
    int control_fd; /* The caller closes it. */
    unsigned number;
    pid_t init;           /* The container's first process. */
    const Cgroup *cgroup; /* Lives as long as the sandbox. */
    bool is_named, has_listener;
    char *notices; /* The caller frees it. */
} Start;

/* For a writer of 'volume': starts the container if need be. */
int sandbox_start(Sandbox *sandbox, const Volume *volume, Start *ret_start, Error *err);
/* For those who watch its processes: pool_reserve(), which waits only if the pool is short, and then with them paused.
 */
int sandbox_keep_room(Sandbox *sandbox, Error *err);
/* Kills the container, if it is still the one from that start. */
void sandbox_stop(Sandbox *sandbox, unsigned number);

/* The rest need the sandbox's lock, unless no other thread can reach it. */

/* Comes first under the lock; -ENOENT if the sandbox is closed. It stops an unnamed sandbox's container once that has
 * served its commands, so a result can be sent before that wait and yet no request sees a leftover process at work. */
int sandbox_settle(Sandbox *sandbox, Error *err);
/* Whether nothing can be changing its files. */
bool sandbox_is_still(const Sandbox *sandbox);
/* A frozen copy of its files as they are; its processes are paused meanwhile. The caller owns the reference. */
int sandbox_freeze(Sandbox *sandbox, Volume **ret_frozen, Error *err);
/* A writable copy of 'frozen' under the sandbox's disk limit. The caller owns the reference. */
int sandbox_thaw(const Sandbox *sandbox, Volume *frozen, Volume **ret_volume, Error *err);
/* Starts the container unless it runs. */
int sandbox_launch(Sandbox *sandbox, Error *err);
/* The same, with the processes in 'images' unless that is NULL. */
int sandbox_launch_from(Sandbox *sandbox, const Volume *images, Error *err);
/* A SandboxUsage, which the caller owns. */
json_t *sandbox_usage(const Sandbox *sandbox);
/* Ends its processes, and makes that the error of the commands among them. */
void sandbox_halt(Sandbox *sandbox, const Error *why);
/* For one that has no processes. It drops its spares. */
int sandbox_replace_policy(Sandbox *sandbox, json_t *policy, Error *err);
/* Charges its profile, if it has one, for the CPU time since the last call. 'settled' is as for terms_cache_charge().
 */
void sandbox_charge(Sandbox *sandbox, bool settled);

/* The "services" of sandbox_describe(), which the caller owns. */
json_t *services_describe(const Sandbox *sandbox);
/* Appends what is kept of a service's log. */
void service_log_read(const Volume *volume, const char *name, Buffer *out);
