/* Makes one configuration of .gitlab-ci.yml and the files that it includes. */
#pragma once

#include "stages/ci/reader.h"

/* Starts as {reader, variables}. */
typedef struct Pipeline {
    CiReader *reader;
    const json_t *variables; /* Those that GitLab sets. */
    json_t *config;
    json_t *places; /* {KEY: {"file", "line"}} for the top's keys. */
    size_t includes;
} Pipeline;

void pipeline_release(Pipeline *pipeline);

/* An `include` that is not a file of the repository becomes an unsupported job. An error's message starts with
 * "FILE:LINE: ". */
int pipeline_load(Pipeline *pipeline, const char *path, Error *err);

/* A key of the top with its `extends` and `!reference` worked out. The caller owns it. */
int pipeline_resolve(Pipeline *pipeline, const char *key, json_t **ret_value, Error *err);
