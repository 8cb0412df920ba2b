/* What a volume holds and whose it is.
 *
 *     project/            mounted at the project's root
 *     own/NAME/           /home, /root, /tmp and /var
 *     upper/N/, work/N/   the writable layer over each of the host's system directories, and over each image
 *
 * A sandbox can write inside these folders but cannot reach, rename or replace the folders themselves. */
#pragma once

#include <sys/types.h>

#include "sandbox/service/isolation/rootless.h"

/* The sandbox's ids 0 to 65535 are these on the host and on disk: above the ranges of useradd and systemd. */
#define ID_SHIFT 0x70000000u
#define ID_COUNT 65536u
#define USER_ID 1000u
#define HOST_ID(id) (rootless_active() ? 0u : ID_SHIFT + (id))
#define HOST_ROOT_ID HOST_ID(0u)
#define HOST_USER_ID HOST_ID(USER_ID)

#define USER_NAME "sandbox"
#define USER_HOME "/home/" USER_NAME
#define SANDBOX_HOSTNAME "sandbox"
#define LAYOUT_PROJECT "project"

/* Fills an empty volume. */
int layout_create(int volume_fd, Error *err);

/* The place for a project that the caller asked for, tidied; the caller frees it. -EINVAL if it cannot hold one. */
int layout_check_root(const char *root, char **ret_root, Error *err);

/* What is left of the absolute 'path' inside 'folder': "" for the folder itself, NULL for a path outside it. */
const char *path_inside(const char *path, const char *folder);

/* Opens the folder at the clean 'path' below dir_fd. It makes missing parts with this mode and owner, removes any
 * file or link in the way, and follows no link. Returns the descriptor or a negative errno. */
int folder_force(int dir_fd, const char *path, mode_t mode, uid_t owner);
