/* What a sandbox has written, for a pool that has no quotas to say so. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The blocks of the files under 'name' that changed since 'since_usec', and of the deleted files that the container of
 * the process 'init' keeps open; 0 is no container. It walks the whole tree, which may be changing, and follows no
 * link. What it cannot read counts as nothing. */
uint64_t footprint_measure(int dir_fd, const char *name, uint64_t since_usec, pid_t init);
