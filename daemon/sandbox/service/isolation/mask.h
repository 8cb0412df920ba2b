/* The layer between the host's system directories and a sandbox's own changes. It hides what a sandbox must not see
 * or cannot use, and supplies the files that describe the sandbox's user. It is made anew at each start. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

typedef struct MaskSpec {
    const Strings *hidden;  /* Absolute paths. Not for an image. */
    const char *preload;    /* Goes in /etc/ld.so.preload. May be NULL. */
    const json_t *services; /* A policy's, whose "hosts" go in /etc/hosts. May be NULL. */
    bool is_image;          /* It has no people to leave out, and nothing that its root cannot read. */
} MaskSpec;

/* Fills the empty folder 'mask_fd', which lies over the root file system 'source_fd'. */
int mask_create(int mask_fd, int source_fd, const MaskSpec *spec, Error *err);

/* Whites out the relative 'name' in a mask. Returns 0 or a negative errno. */
typedef int (*MaskHide)(int mask_fd, int source_fd, const char *name);

/* A copy of a mount shows what the mounts below it cover on the host. This hides those places, where their path from
 * 'source_fd' starts with one of 'folders': each ends in '/', or is "" for all. */
int mask_cover_mounts(int mask_fd, int source_fd, const char *const *folders, MaskHide hide, Error *err);

/* Appends the mount points in a file such as /proc/PID/mountinfo. Returns 0 or a negative errno. */
int mount_points_list(const char *table, Strings *out);
