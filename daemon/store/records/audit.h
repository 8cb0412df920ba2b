/* Who did what to which patch. The database refuses to change or delete an entry, and retention leaves them alone.
 * Call these inside the transaction of the action, so that both are stored or neither is. What darn does to a
 * target is recorded by a trigger on the steps. */
#pragma once

#include "store/incident.h"

typedef struct AuditEntry {
    const char *actor;
    const char *via; /* "cli", "api", "console", "forge" or "darn" */
    const char *action;
    /* The rest may be NULL or 0. */
    const char *project, *stage, *digest, *detail;
    int64_t incident;
} AuditEntry;

void audit_record(Db *db, const AuditEntry *entry);
/* After a person's action on an incident has succeeded. 'before' is the incident's progress before it. */
void audit_action(Db *db, const Incident *incident, const IncidentProgress *before, const char *actor, const char *via,
                  const char *action);

/* At most 'limit' entries with ids below 'before', newest first. 'projects' is an array of names, or NULL for all, and
 * then 'for_admin' adds the entries on tokens and log-ins. An 'incident' of 0 is any. The caller owns the array. */
json_t *audit_list(Db *db, const json_t *projects, int64_t incident, int64_t before, int64_t limit, bool for_admin);
