/* The requests that the daemon serves for people, on the control socket and over HTTP alike: {"call": NAME, ...}. */
#pragma once

#include "config/access.h"
#include "incident/core/engine.h"
#include "store/records/audit.h"

/* It is not there, or the caller has no role where it is. */
#define CALL_MISSING (-ENODATA)
/* The caller's role is too low. */
#define CALL_FORBIDDEN (-EKEYREJECTED)

typedef struct Call Call;
typedef struct LentGateway LentGateway;

/* Sets call->result, or fails, or sets call->resume to be asked again after the engine's next turns. */
typedef int (*CallFunction)(Call *call, Error *err);

struct Call {
    Engine *engine;
    json_t *request;
    char *person;
    const char *via; /* As the audit log names it. */
    json_t *roles;
    json_t *peer;           /* Of a local caller (credentials.h); else NULL. */
    json_t *profile;        /* That it is made as (profile_calls.h), or NULL. */
    LentGateway **gateways; /* NULL unless it came over the control socket, */
    int connection;         /* and this is its connection there. */
    uint64_t patience;      /* Until when it may wait for news, by the monotonic clock. */
    json_t *result;

    CallFunction resume;
    int64_t awaited; /* The signal or incident that 'resume' looks at. */
    Runner *job;     /* Or the job, */
    Error job_error; /* which leaves a result or this. */
};

/* -EINVAL is a wrong request and -EALREADY a wrong state; other errors are the host's. */
int call_start(Call *call, Error *err);
void call_release(Call *call);

/* For the calls themselves. */

/* CALL_FORBIDDEN unless the caller has the role in the project; for NULL, in every project. */
int call_role_require(const Call *call, const char *project, Role role, Error *err);
/* -EINVAL unless the configuration has it. */
int call_project_require(const Call *call, const char *name, Error *err);
/* The names that a list may cover: the request's "project", or else the caller's. NULL for all. The caller owns it. */
json_t *call_projects(const Call *call);
/* Inside a transaction. 'project' and 'detail' may be NULL. */
void call_audit_record(const Call *call, const char *action, const char *project, const char *detail);

typedef struct Page {
    int64_t before, limit;
} Page;

/* Reads the request's "before" and "limit". */
int call_page(const Call *call, Page *ret_page, Error *err);
/* {KEY: rows, "next"}. Takes the rows, of which there are 'limit' + 1 if another page follows. */
json_t *page_result(const Page *page, const char *key, json_t *rows);
