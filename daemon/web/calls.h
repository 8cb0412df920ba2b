/* The requests that the daemon serves for people: {"call": NAME, ...}. */
#pragma once

#include "incident/engine.h"

typedef struct Call Call;

/* Sets call->result, or fails, or sets call->resume to be asked again after the engine's next turns. */
typedef int (*CallFunction)(Call *call, Error *err);

struct Call {
    Engine *engine;
    json_t *request;
    char *person;
    json_t *result;

    CallFunction resume;
    int64_t awaited; /* The signal or incident that 'resume' looks at. */
    Runner *job;     /* Or the job, */
    Error job_error; /* which leaves a result or this. */
};

/* -EINVAL is a wrong request and -EALREADY a wrong state; other errors are the host's. */
int call_start(Call *call, Error *err);
void call_release(Call *call);
