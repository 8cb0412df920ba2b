/* Comparing the project folders of two frozen volumes. Unchanged files keep their inode numbers, unless
 * 'by_content' is set. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define COMPARE_PATH_LIMIT 1000000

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
