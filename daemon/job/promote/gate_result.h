/* What the `gate` job found, as the daemon reads it. */
#pragma once

#include "base/json.h"

typedef enum GateOutcome {
    GATE_UNCHECKED,  /* The tip could not be prepared or checked. An unknown outcome reads as this too. */
    GATE_FRESH,      /* The verdict on the fix still stands. */
    GATE_REBASED,    /* The fix was stale, and passed again on the tip as the result's "candidate". */
    GATE_CONFLICT,   /* It does not fit the tip. */
    GATE_FAILED,     /* It fails there, or the guard's new rules object to it. */
    GATE_SUPERSEDED, /* It is no longer needed. */
    GATE_GONE,       /* Its branch has left the remote. */
    GATE_SPOILED,    /* The tip has the fix, and fails. */
    GATE_VANISHED,   /* Its checkout is gone. */
} GateOutcome;

/* Borrows from the job's result. */
typedef struct GateResult {
    GateOutcome outcome;
    const char *reason;
    const char *rules;     /* staleness_rules() of the project that the job was given. */
    const json_t *measure; /* As from staleness_measure(); NULL if upstream did not answer. */
    const char *digest;    /* Of its "candidate". */
} GateResult;

/* 'result' may be NULL, which reads as unchecked. */
GateResult gate_result_read(const json_t *result);
