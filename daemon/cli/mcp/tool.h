/* One call of a tool. It has a process to itself, so it blocks freely. */
#pragma once

#include "cli/command.h"
#include "cli/sandbox/run.h"
#include "sandbox/client.h"

/* What a call used that no sandbox's record will show. */
typedef struct Spending {
    _Atomic int64_t cpu_usec, disk_bytes, peak_memory, network_bytes, commands, sandboxes;
} Spending;

/* Adds a "usage", as sandbox_document() and jobs give it, but for its traffic. Safe from threads. */
void spending_add(Spending *spent, const json_t *usage);

typedef struct ToolCall {
    const Invocation *invocation;
    const json_t *arguments; /* Checked against the tool's schema, with its defaults. */
    const char *attached;    /* May be NULL. */
    json_t *profile;         /* As darnd has it now, or NULL. */
    SandboxClient *client;   /* For the main thread of a tool that uses sandboxes. */
    json_t *sandbox;         /* From tool_sandbox(), for a tool that is 'on_sandbox'. */
    int report_fd;
    _Atomic uint64_t next_report_usec;

    json_t *result;     /* An object, which the tool sets on success. */
    const char *attach; /* Set to attach that sandbox. */
    Spending spent;
} ToolCall;

int tool_list(ToolCall *call, Error *err);
int tool_create(ToolCall *call, Error *err);
int tool_attach(ToolCall *call, Error *err);
int tool_exec(ToolCall *call, Error *err);
int tool_read(ToolCall *call, Error *err);
int tool_write(ToolCall *call, Error *err);
int tool_fork(ToolCall *call, Error *err);
int tool_snapshot(ToolCall *call, Error *err);
int tool_rollback(ToolCall *call, Error *err);
int tool_diff(ToolCall *call, Error *err);
int tool_try(ToolCall *call, Error *err);
int tool_remove(ToolCall *call, Error *err);
int tool_incidents(ToolCall *call, Error *err);
int tool_incident(ToolCall *call, Error *err);
int tool_submit(ToolCall *call, Error *err);

/* Tells the client the last line of the text, a few times a second at most. Safe from threads. */
void tool_progress(ToolCall *call, const char *text, size_t size);

/* A call on darnd, made as the profile. Takes the reference to 'fields'. */
int tool_ask(const ToolCall *call, const char *name, json_t *fields, json_t **ret_result, Error *err);

/* Describes one of the agent's sandboxes: that of the name, else of the argument "sandbox", else the attached one. */
int tool_sandbox(const ToolCall *call, const char *name, json_t **ret_sandbox, Error *err);
/* Sets the result to what the agent sees of the sandbox that the service knows by that name. */
int tool_describe(ToolCall *call, const char *full_name, Error *err);

/* Runs a script in a sandbox that the service knows by that name, under the arguments "timeout" and "env", with the
 * profile's credential routes unless it holds untrusted code. 'command' needs no argv. Safe from threads. */
int tool_script_run(ToolCall *call, const char *full_name, const char *script, SandboxCommand command, SandboxRun *run,
                    Error *err);

/* What `diff` gives, for a sandbox that the service knows by that name. Safe from threads. */
int tool_change_read(const ToolCall *call, const char *full_name, json_t **ret_change, Error *err);

/* Keeping results small enough for a model to read: long text loses its middle, and says so there. */

/* Starts zeroed but for 'limit'. Its memory stays within twice that, whatever is added. */
typedef struct Clip {
    size_t limit;
    Buffer head, tail;
    uint64_t size;
} Clip;

void clip_add(Clip *clip, const char *data, size_t size);
/* The text, with invalid UTF-8 replaced. The caller owns it. Adds the bytes left out to *cut, which may be NULL. */
json_t *clip_text(const Clip *clip, uint64_t *cut);
void clip_release(Clip *clip);

/* A copy, which the caller owns, with every string clipped, long arrays cut in the middle likewise, and none of the
 * strings whose key ends in "_bytes". */
json_t *clip_document(const json_t *value, size_t limit);

/* The start of the UTF-8 character that 'offset' lies in. data[offset] must be readable. */
size_t clip_boundary(const char *data, size_t offset);

/* Counting a profile's sandboxes, and charging what they use. All the servers of one user share the records, which are
 * files under a lock. Without a profile every call here succeeds and does nothing. */

/* Room for sandboxes that are about to exist. It is held by locks, so it goes with its process. Starts zeroed. */
typedef struct Reservation {
    int *fds;
    size_t count;
} Reservation;

/* Reserves room for as many of the names as fit, in order, and returns how many. -EDQUOT if that is less than 'least'.
 * Release it once they exist or have failed. */
int account_reserve(const ToolCall *call, const Strings *full_names, size_t least, Reservation *room, Error *err);
int account_reserve_one(const ToolCall *call, const char *full_name, Reservation *room, Error *err);
void reservation_release(Reservation *room);

/* Charges the call's spending, and what the profile's sandboxes have used since they were last charged, in the
 * background too. Renews the call's profile. What a failure leaves uncharged of the sandboxes' is charged next time. */
int account_settle(ToolCall *call, Error *err);

/* How the process of one tool call is cancelled. SIGTERM hangs up on the connections that run commands, so the service
 * kills those, and the call unwinds as after any error: it is still charged, and still cleans up. */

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

/* What a profile means for sandboxes. Every 'profile' is darnd's document of one, or NULL for the caller as they are.
 *
 * A profile's sandbox NAME is PROFILE.NAME to the service, so that agents' names never clash, and has the label
 * "profile", which is what proves whose it is. */

/* The profile of that name; with NULL, the one that the caller is bound to, which fails while darnd is down. The caller
 * owns *ret_profile, which stays NULL if there is none. */
int profile_fetch(const Invocation *invocation, const char *name, json_t **ret_profile, Error *err);

/* The service's name for the agent's. -EINVAL if it can name no sandbox. */
int profile_full_name(const json_t *profile, const char *name, SandboxName *ret_name, Error *err);
/* The agent's name for a sandbox as sandbox_describe() gives it, or NULL if it is not the agent's. */
const char *profile_own_name(const json_t *profile, const json_t *sandbox);
/* sandbox_document(), under the agent's name and with its "origin". The caller owns it. */
json_t *profile_sandbox_document(const json_t *profile, const json_t *sandbox);

/* Whether it holds an incident's commit that is not known to be on a branch of the remote. Forks inherit that. */
bool profile_withholds_routes(const json_t *sandbox);

/* Fills in a new sandbox's policy from the arguments "allow", "memory", "disk", "pids", "cpus" and "ttl". What they
 * leave open is the profile's, unless 'parent', a policy or NULL, is narrower. -EPERM if they ask for more. */
int profile_policy(const json_t *profile, const json_t *arguments, const json_t *parent, json_t *out, Error *err);

/* -EPERM unless the profile allows all of these hosts. */
int profile_network_check(const json_t *profile, const json_t *network, Error *err);
/* -EPERM unless the folder is one of the profile's, or below one. */
int profile_folder_check(const json_t *profile, const char *folder, Error *err);
