/* What follows from an EVENT and its FINDING (job/forge/triage.h): an incident is opened, joined or ended, or a command
 * is carried out. */
#pragma once

#include "incident/core/engine.h"
#include "job/forge/triage.h"
#include "store/intake/signals.h"

/* One event on its way through the inbox. */
typedef struct Arrival {
    Engine *engine;
    const Project *project;
    const char *source;
    InboxEvent event;
    EventFinding finding; /* Only during arrival_apply(). */

    IntakeResult result;
    char *reason; /* Owned. */
    int64_t incident;
} Arrival;

void arrival_release(Arrival *arrival);
/* Says what became of it, and returns 0. */
PRINTF_LIKE(3, 4) int arrival_end(Arrival *arrival, IntakeResult result, const char *format, ...);

/* Inside a transaction. Ends the arrival; or -EBUSY, with no incident opened, when too many are open. */
int arrival_apply(Arrival *arrival, const json_t *finding, Error *err);
