/* What follows from an EVENT and its FINDING (job/triage.h). Call these inside a transaction. */
#pragma once

#include "incident/engine.h"

/* One event on its way through. */
typedef struct Arrival {
    Engine *engine;
    const json_t *project, *event, *finding;
    const char *source;

    const char *result; /* "stored", "duplicate" or "ignored" */
    char *reason;       /* Owned. */
    int64_t incident;
} Arrival;

void arrival_release(Arrival *arrival);
/* Says what became of it, and returns 0. */
PRINTF_LIKE(3, 4) int arrival_end(Arrival *arrival, const char *result, const char *format, ...);

/* -EBUSY, with no incident opened, when too many are open. */
int arrival_apply(Arrival *arrival, Error *err);

/* The FINDING of a project without `forge:`, from this event and the stored ones alone. The caller owns it. */
json_t *finding_from_payload(const Arrival *arrival);

/* Where an incident is while nobody knows whose commit it is. */
#define UNKNOWN_REF_PREFIX "refs/unknown/"
