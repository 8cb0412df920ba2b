/* Removes old rows, and says which files are still needed. Call these inside a transaction. */
#pragma once

#include "store/db.h"

typedef struct Retention {
    uint64_t incidents_usec, logs_usec; /* Since an incident's last change. */
} Retention;

/* False after a full batch of incidents: commit, and call it again. */
bool retention_expire(Db *db, Retention retention);

/* What the sweep job must keep: {"incidents", "logs", "steps": ids with commas between, "commits": [ids],
 * "newest_incident", "newest_step"}. Ids above the newest belong to work that began since. The caller owns it. */
json_t *retention_kept(Db *db, Retention retention);
