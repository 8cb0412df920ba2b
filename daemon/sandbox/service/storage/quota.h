/* Disk limits with btrfs simple quotas, which charge each block to the subvolume that wrote it. Needs root. Callers
 * outside the pool use volume_limit() and volume_usage(). */
#pragma once

#include "base/error.h"

typedef struct Quotas {
    int groups_fd;          /* The kernel's live counters; -1 if there are no quotas. */
    const char *unenforced; /* Why not, then. */
} Quotas;

typedef struct QuotaUsage {
    uint64_t bytes; /* Unwritten data included. */
    uint64_t limit; /* 0 if there is none. */
    bool full;      /* So near the limit that writes fail. */
} QuotaUsage;

/* Turns simple quotas on only if the file system is 'ours'. Full quota groups are never turned on or used. */
void quotas_open(Quotas *quotas, int pool_fd, bool ours);
/* Removes the empty groups of deleted subvolumes. Only for a file system that is ours. */
void quotas_sweep(const Quotas *quotas, int pool_fd);

/* 0 lifts the limit. Without quotas these do nothing, and count nothing. */
int quota_set(const Quotas *quotas, int volume_fd, uint64_t bytes, Error *err);
QuotaUsage quota_usage(const Quotas *quotas, int volume_fd);
