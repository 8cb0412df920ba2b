/* One job (job/job.h) as a child of the event loop. The child dies with the daemon. */
#pragma once

#include <systemd/sd-event.h>

#include "base/json.h"

typedef struct JobEnd {
    const json_t *result; /* NULL unless the job succeeded. */
    const char *error;    /* Why it did not. */
    bool lost;            /* It was killed or it crashed, so how far it got is unknown. */
} JobEnd;

typedef struct JobListener {
    void (*event)(void *userdata, const char *name, const json_t *event); /* May be NULL. */
    void (*end)(void *userdata, const JobEnd *end);                       /* Called once; may free the runner. */
    void *userdata;
} JobListener;

typedef struct Runner Runner;

/* A 'timeout_usec' of 0 is none. */
int runner_start(sd_event *event, const json_t *spec, uint64_t timeout_usec, JobListener listener, Runner **ret_runner,
                 Error *err);
/* The same, for a job that has 'connection' as its standard output, so the listener hears only that it ended. */
int runner_start_on(sd_event *event, const json_t *spec, int connection, uint64_t timeout_usec, JobListener listener,
                    Runner **ret_runner, Error *err);
/* The listener still hears of the end. */
void runner_kill(Runner *runner);
/* Kills and reaps a job that still runs, without telling the listener. */
void runner_free(Runner *runner);
DEFINE_RELEASE(runner_release, Runner, runner_free)
