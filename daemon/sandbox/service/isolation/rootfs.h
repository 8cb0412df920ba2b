/* Where a sandbox's system directories come from: the host, or a folder or tarball in root's configuration. */
#pragma once

#include "base/error.h"

/* Opens it; NULL is the host's. The first use of a tarball blocks while it is unpacked beside the pool, where it is
 * kept until a later service finds that the tarball has changed. Safe from threads. */
int rootfs_open(const char *path, int *ret_fd, Error *err);
