/* What a worker may ask about its assignment (incident/remote.h).
 *
 * Each run of a worker invents a claim, and sends it with the token. A claim that is new starts the next attempt, which
 * fences all earlier ones for good. Every call is safe to repeat. Call none of these inside a transaction. */
#pragma once

#include "incident/engine.h"

#define ATTEMPT_UNKNOWN (-EACCES) /* The token is wrong, or its assignment is over. */
#define ATTEMPT_FENCED (-ESTALE)
#define ATTEMPT_OTHER_VERSION (-EPROTONOSUPPORT)

#define ATTEMPTS_FOLDER "assignments"

typedef struct AttemptCall {
    Engine *engine;
    int64_t assignment;
    const char *token, *claim; /* As sent; may be NULL. */
    const char *file;          /* "brief" or "pack", for attempt_read(). */
    uint64_t offset;
    const Buffer *body;

    json_t *answer; /* An object to fill in. */
    Buffer piece;   /* Or bytes, which the caller releases. */
} AttemptCall;

/* Whether the token is good, which can be told before any body is read. Each of the calls below asks again. */
int attempt_admit(const AttemptCall *call, Error *err);

/* Body: {"version", "node", "haves"}. Answer: {"attempt", "ready", and once ready, "brief_size", "pack_size"} */
int attempt_claim(AttemptCall *call, Error *err);
/* Gives the piece of the file that starts at the offset. */
int attempt_read(AttemptCall *call, Error *err);
/* Body: {"from": how many were sent before, "events", "failure"?: why the worker gives up}.
 * Answer: {"accounts": the "models" of stages/memory.h} */
int attempt_tell(AttemptCall *call, Error *err);
/* Body: the piece of the report that starts at the offset. */
int attempt_write(AttemptCall *call, Error *err);
/* Body: {"size": the report's}. It is on disk when this returns, and the token is dead. */
int attempt_deliver(AttemptCall *call, Error *err);

/* Where darnd keeps an attempt's files. The caller frees it. */
char *attempt_folder(const char *state, int64_t assignment, int64_t attempt);
