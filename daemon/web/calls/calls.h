/* The requests that the daemon serves for people, on the control socket and over HTTP alike: {"call": NAME, ...}. */
#pragma once

#include "config/access.h"
#include "incident/core/engine.h"

/* It is not there, or the caller has no role where it is. */
#define CALL_MISSING (-ENODATA)
/* The caller's role is too low. */
#define CALL_FORBIDDEN (-EKEYREJECTED)

typedef struct Call Call;
typedef struct LentGateway LentGateway;

/* Sets call->result, or fails, or sets call->resume to be asked again once the engine has run. */
typedef int (*CallFunction)(Call *call, Error *err);

struct Call {
    Engine *engine;
    json_t *request;
    char *person;
    const char *via; /* As the audit log names it. */
    json_t *roles;
    json_t *peer;           /* A local caller, as in store/records/credentials.h; else NULL. */
    json_t *profile;        /* The profile that it is made as, or NULL. */
    LentGateway **gateways; /* NULL unless it came over the control socket, */
    int connection;         /* and this is its connection there. */
    uint64_t patience;      /* Until when it may wait for news, by the monotonic clock. */
    json_t *result;

    CallFunction resume;
    CallFunction again; /* A 'resume' that serves the whole request afresh. */
    int64_t awaited;    /* The signal or incident that 'resume' looks at. */

    /* For call_job_start(). */
    Runner *job;
    json_t *job_result;
    Error job_error;
    CallFunction after_job;
};

/* -EINVAL is a wrong request and -EALREADY a wrong state; other errors are the host's. */
int call_start(Call *call, Error *err);
void call_release(Call *call);

/* Ends the gateways whose profile is no longer as it was in the configuration; with NULL, all. */
void lent_gateways_revoke(LentGateway **list, const json_t *config);
