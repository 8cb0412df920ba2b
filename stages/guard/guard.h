/* Reads a patch before anything else does, and refuses a dangerous one. flags/flags.h points out a suspect one. */
#pragma once

#include "config/project.h"
#include "git/patch.h"

enum { GUARD_FILE_LIMIT = 100, GUARD_SIZE_LIMIT = 1024 * 1024 };

/* Everything is borrowed. */
typedef struct Guard {
    const Project *project;
    const char *prefix; /* A patch must stay in this folder; "" for the whole tree. */
    Repo *repo;
    const ObjectId *base;
} Guard;

/* Gives why the patch must not land, or NULL. The caller frees it. */
int guard_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err);

bool guard_is_generated(const Guard *guard, const char *path);
