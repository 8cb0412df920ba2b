/* Lists files of a folder on the host, and uploads them. */
#pragma once

#include "base/fs.h"
#include "base/quantity.h"
#include "stages/prepare/fork.h"

#define IGNORED_SIZE_LIMIT (4 * GIB)
#define IGNORED_COUNT_LIMIT 1000000

typedef struct Survey Survey;
typedef bool (*SurveyFilter)(const Survey *survey, const char *path, const struct stat *status);

struct Survey {
    int dir_fd;
    SurveyFilter skips; /* May be NULL. */
    void *userdata;
    bool bounded; /* By the two limits above. */
    uint64_t size;
    size_t count;
    Strings paths;
};

bool survey_is_full(const Survey *survey);

/* Adds the files, links and empty folders at 'path'. A checkout is live: what vanishes or is unreadable is passed. */
void survey_add(Survey *survey, const char *path);
int survey_upload(const Survey *survey, SandboxUpload *upload, Error *err);
void survey_release(Survey *survey);
