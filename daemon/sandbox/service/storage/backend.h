/* How volumes are stored. A volume is a folder directly under 'dir_fd'. Every call blocks and is safe from threads. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Asked as a copy goes on whether more bytes fit. */
typedef struct Room {
    int (*reserve)(void *userdata, uint64_t bytes, Error *err);
    void *userdata;
} Room;

typedef struct Backend {
    const char *name;
    int (*create)(int dir_fd, const char *name, Error *err);
    /* Includes writes that have not reached the disk. A 'frozen' copy is never written again. */
    int (*copy)(int dir_fd, const char *source, const char *name, bool frozen, const Room *room, Error *err);
    /* Already gone is success. */
    int (*destroy)(int dir_fd, const char *name, Error *err);
    /* Lists as sandbox_changes() does. Both volumes are frozen, and 'current' descends from 'origin'; without an
     * origin every file is new. */
    int (*changes)(int dir_fd, const char *origin, const char *current, Strings *out_paths, Error *err);
} Backend;

/* Opens the folder 'name' of the counters in /sys for the btrfs that holds 'fd'. Returns -1 if there is none. */
int btrfs_counters_open(int fd, const char *name);
/* 0 if it is missing or negative. */
uint64_t btrfs_counter_read(int counters_fd, const char *path);

extern const Backend backend_btrfs, backend_copy;
