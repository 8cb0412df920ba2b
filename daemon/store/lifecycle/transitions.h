/* The states of an incident, and the one table of the events that move it between them. */
#pragma once

#include <stdbool.h>

/* The open states come first. */
typedef enum IncidentState {
    INCIDENT_QUEUED,
    INCIDENT_REPAIRING,
    INCIDENT_PROMOTING, /* Also while its stages are being undone. */
    INCIDENT_WAITING,
    INCIDENT_VERIFIED,
    INCIDENT_PROMOTED,
    INCIDENT_UNFIXED,
    INCIDENT_FLAKY,
    INCIDENT_NOT_REPRODUCED,
    INCIDENT_INFRA,
    INCIDENT_SUPERSEDED,
    INCIDENT_REJECTED,
    INCIDENT_ROLLED_BACK,
    INCIDENT_NEEDS_HUMAN,
} IncidentState;

#define INCIDENT_STATE_COUNT (INCIDENT_NEEDS_HUMAN + 1)

typedef enum IncidentEvent {
    /* The race, and the verification of submitted patches. */
    EVENT_RACE_STARTED,
    EVENT_RACE_INTERRUPTED,
    EVENT_RACE_FAILED, /* It could not run, which says nothing of the failure. */
    EVENT_CHECK_PASSED,
    EVENT_CHECK_FLAKED,
    EVENT_NO_FIX_FOUND,
    EVENT_FIX_ADOPTED,
    EVENT_FIX_WITHOUT_STAGES,
    EVENT_PATCH_SUBMITTED,
    EVENT_SUBMISSION_STARTED,
    EVENT_SUBMISSION_DEFERRED,

    /* The pipeline. */
    EVENT_GATE_STARTED,
    EVENT_STAGE_BLOCKED, /* For an approval, a hold, a brake or a lease, or until the next try. */
    EVENT_APPROVED,
    EVENT_STAGE_ENTERED,
    EVENT_PIPELINE_PASSED,
    EVENT_FIX_OFFERED, /* The next stage is not darn's to enter, or none is left and nothing is live. */
    EVENT_PROMOTION_HALTED,
    EVENT_CHECKOUT_VANISHED,

    /* Undoing the stages: three ways to begin, and what follows. */
    EVENT_UNDO_NEEDED,
    EVENT_REJECT_ASKED,
    EVENT_ROLLBACK_ASKED,
    EVENT_CANDIDATE_CHANGED,
    EVENT_UNDONE_FOR_RACE,
    EVENT_UNDONE_FOR_REJECTION,
    EVENT_UNDONE_FOR_ROLLBACK,
    EVENT_UNDONE_FOR_INFRA,
    EVENT_UNDO_STUCK,

    /* From outside. */
    EVENT_SUPERSEDED,
    EVENT_RETRY_ASKED,
    EVENT_NEWS_ARRIVED, /* A signal gives cause to start again. */
    EVENT_PROJECT_REMOVED,
    EVENT_BACKUP_RESTORED,
} IncidentEvent;

#define INCIDENT_EVENT_COUNT (EVENT_BACKUP_RESTORED + 1)

typedef struct Transition {
    const char *event; /* In words. */
    unsigned from;     /* One bit for each state in which the event can happen. */
    IncidentState to;
    bool quiet; /* The new state gets no line in the incident's history. */
} Transition;

/* The event's row of the table. */
const Transition *transition_of(IncidentEvent event);
bool transition_is_allowed(IncidentState from, IncidentEvent event);

const char *incident_state_name(IncidentState state);
/* -1 for an unknown name. */
int incident_state_from_name(const char *name);
