/* From the steps of a workflow's job to those of a program. Each action becomes the steps that it stands for. */
#pragma once

#include "stages/ci/reader.h"

typedef struct StepSource {
    CiReader *reader;
    json_t *job;            /* Gets the remarks, and may be set aside. */
    const char *file;       /* Where the steps are written. */
    int64_t line;           /* For those that are not written in a file. */
    const json_t *contexts; /* As far as they are known before the job runs. */
    const json_t *defaults; /* Its `defaults.run`; may be NULL. */
    unsigned depth;
    bool is_data; /* The steps are from config/ci/actions.yml. */
} StepSource;

/* Appends the steps up to the first that darn cannot or must not run, and then returns 1. An error's message starts
 * with "FILE:LINE: ". */
int steps_read(const StepSource *source, const json_t *steps, json_t *out, Error *err);

/* A copy of the contexts whose "env" also has these variables. The caller owns it. */
int contexts_with_env(const json_t *contexts, const json_t *env, json_t **ret_contexts, Error *err);
