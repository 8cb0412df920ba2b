/* The file in the pool that makes a named sandbox outlive the service. The file's name holds the user and the
 * sandbox's name, so that renaming a sandbox over another is one step. */
#pragma once

#include "sandbox/service/sandbox.h"

/* The caller frees it. */
char *record_path(uid_t uid, const char *name);

/* Hold the sandbox's lock. */
int record_write(const Sandbox *sandbox, const char *name, Error *err);

/* Every volume in the pool, each with one reference. */
typedef struct Volumes {
    Volume **items;
    size_t count;
} Volumes;

/* Fills a new sandbox from a file in POOL_RECORDS. Returns 0 if the record came to nothing and was removed, else 1. */
int record_read(const char *file, const Volumes *volumes, Sandbox *sandbox, Error *err);
