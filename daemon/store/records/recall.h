/* What is kept of earlier repairs for later ones. Call these inside a transaction; the caller owns each result. */
#pragma once

#include "store/incident.h"

/* Notes that the checks passed on a commit. 'by' is "signal", "check" or "fix"; 'checkout' may be NULL. */
void recall_green(Db *db, const char *project, const char *ref, const char *checkout, const char *sha, const char *by);
/* Such commits on the incident's ref, then on the project's default one, each newest first. */
json_t *recall_greens(Db *db, const Incident *incident, const char *default_ref);

/* What a race found, or NULL for no failure, and whether the code that it ran is trusted. */
void recall_store_failure(Db *db, int64_t incident, const json_t *failure, bool trusted);
/* The "replays" of stages/common/repair_history.h, at most 'per_failure' for each fingerprint. */
json_t *recall_replays(Db *db, const Incident *incident, const char *default_ref, int64_t per_failure);
/* The current candidate's patch was rolled back, and is never replayed. */
void recall_forget_patch(Db *db, const Incident *incident);

/* What was installed when the default branch last passed; NULL if that is unknown. */
void recall_store_versions(Db *db, const char *project, const json_t *versions);
json_t *recall_versions(Db *db, const char *project);
