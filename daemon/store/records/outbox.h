/* What is known to be posted on each pull or issue. Call these inside a transaction.
 *
 * The table `outbox` holds no messages. Triggers mark a row as changed in the transaction that changes its incident, so
 * no change is lost and many changes make one edit. Before a `post` job starts, its row is stored as if the job had
 * failed. A kill therefore leaves a try that is due again, and the job never creates a comment without looking for one
 * first. */
#pragma once

#include "store/incident.h"

/* store/schema.c explains the columns. Starts zeroed. */
typedef struct OutboxRow {
    int64_t id, number, incident, changes, comment, tries;
    const char *project, *thread, *error;
    bool asked;     /* A writer gave a command, which deserves an answer. */
    uint64_t ready; /* When it may be tried. A rate limit holds for the whole project. */
    json_t *facts, *notice;
    json_t *row; /* The members point into this. */
} OutboxRow;

DEFINE_ROW_RELEASE(outbox_row_release, OutboxRow)

/* For a start or a reload: what failed is due again soon, and the rows of open incidents count as changed. */
void outbox_reconsider(Db *db);
/* The project's changed row that is due first. False if there is none. */
bool outbox_next(Db *db, const char *project, OutboxRow *ret_row);
/* There is nothing to post for it. */
void outbox_skip(Db *db, const OutboxRow *row);
/* Stores a try. From here until the job reports, nobody knows what the comment shows. */
void outbox_try(Db *db, const OutboxRow *row, const json_t *facts);

/* These two take the row and the facts as they were before the try. They store the job's "comment" event, and its end:
 * a 'result', or NULL and an 'error'. */
void outbox_store_comment(Db *db, const OutboxRow *row, const json_t *facts, const json_t *event);
void outbox_store_end(Db *db, const OutboxRow *row, const json_t *facts, const json_t *result, const char *error);

/* {"url", "pending": bool, "error", "tries", "next_try"} of the incident's pull or issue, or NULL. The caller owns it.
 */
json_t *outbox_view(Db *db, const Incident *incident);
/* The FACTS of a comment that are plain reads: {"fix"?, "candidates", "staleness"?, "group"?}. The caller owns them. */
json_t *outbox_stored_facts(Db *db, const Incident *incident);
