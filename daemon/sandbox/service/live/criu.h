/* Running CRIU, which writes a container's processes to images and brings them back. */
#pragma once

#include "sandbox/service/isolation/runtime.h"

/* Whether CRIU 4 is there and may be used on a container of this runtime. -ENOTSUP, with the reason, if not.
 * 'program' is from the settings; NULL is "criu" on PATH. */
int criu_check(const char *program, const Runtime *runtime, Error *err);

typedef struct CriuRun {
    const char *program;
    const char *verb;
    const char *images_id; /* The volume of the images. */
    const Strings *options;
    const Cgroup *cgroup; /* Takes in CRIU and what it starts. May be NULL. */
    /* Called while a dump is complete and its processes still hold still. If it fails the dump does, and they go on.
     * May be NULL. */
    int (*on_dumped)(void *userdata, Error *err);
    /* Called often while CRIU works. May be NULL. */
    void (*on_tick)(void *userdata);
    void *userdata;
} CriuRun;

/* Blocks until CRIU ends. Its failure is -ENOTSUP, in its own words. -EINTR says that it was killed, and had no chance
 * to put the processes back as they were. */
int criu_run(const CriuRun *run, Error *err);

/* Among the images: where the mounts were that CRIU leaves to us, each ending in NUL. CRIU knows them by position. */
#define CRIU_MOUNTS_FILE "darn-mounts"
#define CRIU_MOUNT_KEY "darn%zu"
