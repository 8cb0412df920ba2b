/* How far upstream has moved from each incident's fix, and which fixes must be compared with it again. */
#pragma once

#include "store/db.h"

/* An incident as a SUBJECT of job/promote/promote.h. The caller owns it. */
json_t *upstream_subject(Db *db, int64_t incident);

/* Adds a measure, unless it is NULL, to the incident's history of staleness. */
void upstream_note_measure(Db *db, int64_t incident, const char *gate, const json_t *measure);
/* Takes a fetch's measure of a SUBJECT: keeps it if it is news, and has a waiting fix that is stale refreshed. */
void upstream_note_fetch(Db *db, const json_t *subject, const json_t *measure);
/* Has the incident's fix refreshed, if it waits, because its ref is gone. */
void upstream_note_missing(Db *db, int64_t incident);
/* Has the fixes refreshed that wait on another commit of the branch. Says whether there were any. */
bool upstream_note_commit(Db *db, const char *project, const char *ref, const char *sha);
