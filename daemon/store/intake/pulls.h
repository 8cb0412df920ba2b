/* What is stored of pulls: their incidents, their base branch's, the heads of forks, and writers' commands. The caller
 * owns all JSON that is returned. */
#pragma once

#include "store/incident.h"

/* Starts a query with the table chain(id): the incident ?1, and all that are linked to it by "parent". */
#define SQL_CHAIN                                                                                                      \
    "WITH RECURSIVE chain(id) AS (SELECT ?1 UNION SELECT parent FROM incidents JOIN chain USING (id)"                  \
    " WHERE parent IS NOT NULL UNION SELECT i.id FROM incidents i JOIN chain ON i.parent = chain.id) "

/* Puts a PULL in its incidents, also in one that its branch 'ref' had before it was opened, unless they know a later
 * state of it. Returns those that it changed: [{"id", "is_open"}]. */
json_t *pull_save(Db *db, const char *project, const json_t *pull, const char *ref);

/* The incident that pushed this commit, or 0. Anyone can open a pull from a fork with one of darn's commits, so for the
 * commit of a 'fork' only that pull's own incidents count. */
int64_t pull_parent(Db *db, const char *project, const char *sha, bool fork, int64_t number);
/* How many incidents have come of the failure that this one, or its first ancestor, began with. */
int64_t pull_chain_length(Db *db, int64_t incident);
/* Whether the incident pushed this commit to take its fix back. */
bool pull_commit_is_revert(Db *db, int64_t incident, const char *sha);
/* Whether darn pushed this commit, and CI then did worse. */
bool pull_commit_is_worse(Db *db, const char *project, const char *sha);

/* An incident of the branch 'base' that goes before this one, and whose failure is not known yet; or 0. */
int64_t pull_base_incident(Db *db, const Incident *incident, const char *base);
/* The branch's recent failures: [{"incident", "sha", "fingerprint"}]. */
json_t *pull_base_failures(Db *db, const char *project, const char *base);
/* The fingerprints of recent failures on other refs than the incident's. */
json_t *pull_failures_elsewhere(Db *db, const Incident *incident);

/* By the forge's clock, a fork's pull has had 'head' at least from 'since' until 'seen', and had another at
 * 'other_seen'. A writer has asked for the commit 'allowed'. Texts are "" where there is none. */
typedef struct ForkHead {
    bool exists;
    char head[65], allowed[65];
    int64_t since, seen, other_seen;
} ForkHead;

ForkHead fork_head_load(Db *db, const char *project, int64_t number);
void fork_head_save(Db *db, const char *project, int64_t number, const ForkHead *head);

/* Makes the comment 'id' the last command of its thread ("pull" or "issue"). Returns that thread's row of the outbox,
 * {"id", "comment", "offer", "offered", "offered_first"}, or NULL if it has had this command or a later one. */
json_t *command_admit(Db *db, const char *project, const char *thread, int64_t number, int64_t id);
/* Has darn's comment written again, with a notice that may be NULL. */
void command_answer(Db *db, int64_t outbox_id, const json_t *notice);
/* When the incident first entered `waiting` after its latest step that passed; 0 if it has not, or has no such step. */
uint64_t command_awaited_since(Db *db, int64_t incident);
