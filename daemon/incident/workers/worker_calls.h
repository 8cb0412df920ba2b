/* What a worker may ask about its assignment (store/workers/assignments.h).
 *
 * Each run of a worker invents a claim, and sends it with the token. A claim that is new starts the next attempt, which
 * fences all earlier ones for good. Every call is safe to repeat. Call none of these inside a transaction. */
#pragma once

#include "incident/core/engine.h"

#define ATTEMPT_UNKNOWN (-EACCES) /* The token is wrong, or its assignment is over. */
#define ATTEMPT_FENCED (-ESTALE)
#define ATTEMPT_OTHER_VERSION (-EPROTONOSUPPORT)

#define ATTEMPTS_FOLDER "assignments"

typedef struct WorkerCall {
    Engine *engine;
    int64_t assignment;
    const char *token, *claim; /* As sent; may be NULL. */
    const char *file;          /* "brief" or "pack", for worker_call_read(). */
    uint64_t offset;
    const Buffer *body;

    json_t *answer; /* An object to fill in. */
    Buffer piece;   /* Or bytes, which the caller releases. */
} WorkerCall;

/* Whether the token is good, which can be told before any body is read. Each of the calls below asks again. */
int worker_call_admit(const WorkerCall *call, Error *err);

/* Body: {"version", "node", "haves"}. Answer: {"attempt", "ready", and once ready, "brief_size", "pack_size"} */
int worker_call_claim(WorkerCall *call, Error *err);
/* Gives the piece of the file that starts at the offset. */
int worker_call_read(WorkerCall *call, Error *err);
/* Body: {"from": how many were sent before, "events", "failure"?: why the worker gives up}.
 * Answer: {"accounts": the "models" of stages/common/repair_history.h} */
int worker_call_tell(WorkerCall *call, Error *err);
/* Body: the piece of the report that starts at the offset. */
int worker_call_write(WorkerCall *call, Error *err);
/* Body: {"size": the report's}. It is on disk when this returns, and the token is dead. */
int worker_call_deliver(WorkerCall *call, Error *err);

/* Where darnd keeps an attempt's files. The caller frees it. */
char *attempt_folder(const char *state, int64_t assignment, int64_t attempt);
