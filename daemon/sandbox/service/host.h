/* What all sandboxes of a service share. */
#pragma once

#include "sandbox/service/terms_cache.h"

#define HOST_SECRETS "/etc/darn"

typedef struct Host {
    int idmap_fd;          /* Shifts the host's ids to a sandbox's; -1 when rootless. */
    char *state;           /* With links resolved. */
    Strings private_files; /* When rootless: what the service's user may read in /etc and others may not. */
    TermsCache *terms;     /* NULL in a probe. */
} Host;

/* The caller has set 'idmap_fd' to -1. */
int host_open(Host *host, const char *state, Error *err);
void host_release(Host *host);

/* Sets "rootless" and "runtimes" in what pool_describe() gave, and appends to its "unenforced". */
void host_describe(json_t *info);

/* A descriptor for idmapped mounts, from two maps in the form of /proc/PID/uid_map. Needs root. */
int idmap_open(const char *users, const char *groups, int *ret_fd, Error *err);
