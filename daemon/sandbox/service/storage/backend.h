/* How volumes are stored. A volume is a folder directly under 'dir_fd'. Every call blocks and is safe from threads. */
#pragma once

#include <sys/types.h>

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

/* Copies a folder that holds still to 'name' in 'dir_fd', which nobody else can reach. Blocks are shared if they can
 * be.
 */
int tree_copy(int folder_fd, int dir_fd, const char *name, const Room *room, Error *err);

extern const Backend backend_btrfs, backend_copy;

/* For the back ends: comparing the project folders of two frozen volumes. Unchanged files keep their inode numbers,
 * unless 'by_content' is set. */
typedef struct Comparison {
    int old_fd, new_fd; /* old_fd is -1 if there is nothing to compare with. */
    /* With this set, folders that both sides hold are entered too, and it picks among the files in them. */
    bool (*touched)(void *userdata, ino_t inode);
    void *userdata;
    bool by_content; /* Enters every folder and reads every file. */
    Strings paths;   /* The result, in any order and with repeats. */
    size_t path_bytes;
} Comparison;

/* Adds one path, unless it lies in the top-level ".git". -E2BIG past the limit. */
int comparison_add(Comparison *comparison, const char *path, Error *err);

/* Adds the entries of one folder ("" is the top) that came, went or were replaced, with all that is under them. */
int comparison_add_folder(Comparison *comparison, const char *path, Error *err);

/* Releases the comparison, after appending its sorted paths if 'result' is no error. Returns 'result'. */
int comparison_finish(Comparison *comparison, int result, Strings *out_paths);
