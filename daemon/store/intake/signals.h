/* Signals that name a ref, and what became of them. One that names no commit yet is a request: it is pending until a
 * fetch has found the ref's tip. */
#pragma once

#include "store/db.h"

/* What became of a signal, or of an event in the inbox. */
typedef enum IntakeResult {
    INTAKE_PENDING,
    INTAKE_STORED,
    INTAKE_DUPLICATE,
    INTAKE_IGNORED,
    INTAKE_REFUSED, /* A request whose ref is missing, or for which there was no room. */
    INTAKE_FAILED,  /* The remote or the forge could not be asked. */
    INTAKE_LOG,     /* The row only keeps a log until its incident's race begins. */
} IntakeResult;

/* NULL for INTAKE_PENDING. */
const char *intake_result_name(IntakeResult result);

typedef struct SignalReceipt {
    IntakeResult result;
    int64_t incident;  /* 0 for none. */
    char reason[1024]; /* Why it was not stored; else "". */
} SignalReceipt;

/* Cuts the reason to fit. */
SignalReceipt signal_receipt(IntakeResult result, int64_t incident, const char *reason);

typedef struct SignalRow {
    int64_t id; /* Of the request that this replaces, or 0. */
    const char *project, *source, *ref;
    const char *sha, *log, *reason; /* May be NULL. */
    IntakeResult result;
    int64_t incident;
} SignalRow;

/* Returns the row's id. */
int64_t signal_save(Db *db, const SignalRow *signal);
/* The project's pending requests, oldest first: [{"id", "source", "ref"}]. The caller owns it. */
json_t *signal_requests(Db *db, const char *project);
/* Ends a request that leads to no incident. */
void signal_request_end(Db *db, int64_t id, IntakeResult result, const char *reason);
/* What has become of a request so far. */
SignalReceipt signal_request_receipt(Db *db, int64_t id);

/* Remembers one firing of an alert, and says whether it is new. */
bool firing_note(Db *db, const char *project, const char *key);
/* Forgets those that have long been quiet. */
void firings_expire(Db *db);
