/* The inbox: every EVENT of hooks/event.h, with what became of it. One that needs the forge's API is pending until
 * triage has asked. The caller owns all JSON that is returned. */
#pragma once

#include "store/intake/signals.h"

#define INBOX_PENDING_LIMIT 10000
/* A comment's key is this and its id. */
#define INBOX_COMMENT_KEY "comment:"

typedef struct InboxRow {
    const char *project, *source;
    const char *key; /* Equal for duplicates. May be NULL. */
    const json_t *event;
    IntakeResult result;
    const char *reason;
    int64_t incident;
} InboxRow;

/* Now and then it also removes the oldest rows. */
void inbox_add(Db *db, const InboxRow *row);
/* Whether an event has this key, and that one's incident or 0. */
bool inbox_has(Db *db, const char *project, const char *key, int64_t *ret_incident);
bool inbox_is_full(Db *db, const char *project);
/* The newest EVENTs of a commit that are not pending. */
json_t *inbox_events_of(Db *db, const char *project, const char *sha);

/* The oldest pending events that are due at 'now_usec', as the "events" and "logged" of a triage job's spec. Each has
 * also "time", "source", "reason" and "tries". NULL if none is due. */
json_t *inbox_batch(Db *db, const char *project, uint64_t now_usec);
/* When the next one is due, or 0. */
uint64_t inbox_next_due(Db *db, const char *project);
/* Makes every pending event due. */
void inbox_retry_all(Db *db);

void inbox_finish(Db *db, int64_t id, IntakeResult result, const char *reason, int64_t incident);
/* Counts a failed try. 'result' is INTAKE_PENDING, or INTAKE_FAILED for the last. */
void inbox_postpone(Db *db, int64_t id, IntakeResult result, const char *reason, uint64_t due_usec);
/* Gives the reason to each pending event that has none. */
void inbox_explain_wait(Db *db, const char *project, const char *reason);

/* Stores how a poll ended. Without a 'failure' the cursor moves; with one, the inbox shows it until a poll succeeds.
 * Returns whether that failure is new. */
bool inbox_note_poll(Db *db, const char *project, const char *source, const char *failure, const json_t *cursor);
/* {"cursor"}, or NULL before the first poll. */
json_t *inbox_poll_cursor(Db *db, const char *project);

/* The newest signals of all kinds, of one project or with NULL of all, oldest first: [{"time", "project", "source",
 * "kind", "ref", "sha", "pull", "issue", "result", "reason", "incident", "age_seconds"}] */
json_t *inbox_list(Db *db, const char *project, int64_t limit);
