/* Small steps for putting mounts together. Each returns 0, or a descriptor where it says so, or a negative errno. */
#pragma once

#include <sys/mount.h>
#include <sys/types.h>

#include "base/error.h"

#define MOUNT_SAFE (MS_NOSUID | MS_NODEV)

/* Opens the absolute 'path' as if 'root_fd' were "/", with O_PATH and these flags. Returns the descriptor. */
int tree_open(int root_fd, const char *path, int flags);

/* A detached, read-only copy of the mount at 'fd', without set-user-id programs or devices. Owners are shifted unless
 * 'idmap_fd' is -1. Mounts below it come along only when rootless, where the kernel insists. Returns the descriptor. */
int tree_clone(int fd, int idmap_fd);
int tree_attach(int tree_fd, int target_fd);
/* Attaches it on a new folder. */
int tree_attach_new(int tree_fd, const char *path);
/* Binds what is at 'fd', read-only, on a new file or folder 'name' in 'dir_fd'. */
int tree_bind_new(int fd, int dir_fd, const char *name);

/* Mounts on 'lower' a read-only overlay of 'upper' and 'lower'. Overlayfs checks each access again with the rights
 * of its mounter, which here are those of 'uid' and 'gid'. Sockets and pipes seen through it lead nowhere. */
int tree_overlay_as(uid_t uid, gid_t gid, const char *upper, const char *lower);

/* Does an overlay's work with binds, for folders that an unprivileged overlay refuses: fills the folder 'mask_fd'
 * with whatever 'source_fd' has and it has not, and removes its whiteouts. Sticky folders are left as they are. */
int tree_merge(int mask_fd, int source_fd);
