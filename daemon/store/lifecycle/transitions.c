#include "store/lifecycle/transitions.h"

#include "base/fields.h"

#define IN(state) (1U << INCIDENT_##state)
#define QUIET true
#define NOTED false

enum {
    BEFORE_FIX = IN(QUEUED) | IN(REPAIRING),
    WITH_FIX = IN(PROMOTING) | IN(WAITING),
    OPEN = BEFORE_FIX | WITH_FIX,
    ANY = (1U << INCIDENT_STATE_COUNT) - 1,
    ENDED = ANY & ~OPEN,
    TAKES_PATCH = IN(REPAIRING) | IN(UNFIXED) | IN(INFRA),
};

/* An undo may end in any open state, because news can put an incident back in the queue while one is due. */
/* clang-format off */
static const Transition transitions[INCIDENT_EVENT_COUNT] = {
    [EVENT_RACE_STARTED]         = {"race started",         IN(QUEUED),          INCIDENT_REPAIRING, NOTED},
    [EVENT_RACE_INTERRUPTED]     = {"race interrupted",     IN(REPAIRING),       INCIDENT_QUEUED, NOTED},
    [EVENT_RACE_FAILED]          = {"race failed",          BEFORE_FIX,          INCIDENT_INFRA, NOTED},
    [EVENT_CHECK_PASSED]         = {"check passed",         IN(REPAIRING),       INCIDENT_NOT_REPRODUCED, NOTED},
    [EVENT_CHECK_FLAKED]         = {"check flaked",         IN(REPAIRING),       INCIDENT_FLAKY, NOTED},
    [EVENT_NO_FIX_FOUND]         = {"no fix found",         BEFORE_FIX,          INCIDENT_UNFIXED, NOTED},
    [EVENT_FIX_ADOPTED]          = {"fix adopted",          BEFORE_FIX,          INCIDENT_PROMOTING, NOTED},
    [EVENT_FIX_WITHOUT_STAGES]   = {"fix without stages",   BEFORE_FIX,          INCIDENT_VERIFIED, NOTED},
    [EVENT_PATCH_SUBMITTED]      = {"patch submitted",      TAKES_PATCH,         INCIDENT_QUEUED, NOTED},
    [EVENT_SUBMISSION_STARTED]   = {"submission started",   BEFORE_FIX,          INCIDENT_REPAIRING, NOTED},
    [EVENT_SUBMISSION_DEFERRED]  = {"submission deferred",  BEFORE_FIX,          INCIDENT_QUEUED, QUIET},

    [EVENT_GATE_STARTED]         = {"gate started",         WITH_FIX,            INCIDENT_PROMOTING, QUIET},
    [EVENT_STAGE_BLOCKED]        = {"stage blocked",        WITH_FIX,            INCIDENT_WAITING, NOTED},
    [EVENT_APPROVED]             = {"approved",             IN(WAITING),         INCIDENT_PROMOTING, QUIET},
    [EVENT_STAGE_ENTERED]        = {"stage entered",        WITH_FIX,            INCIDENT_PROMOTING, NOTED},
    [EVENT_PIPELINE_PASSED]      = {"pipeline passed",      WITH_FIX,            INCIDENT_PROMOTED, NOTED},
    [EVENT_FIX_OFFERED]          = {"fix offered",          WITH_FIX,            INCIDENT_VERIFIED, NOTED},
    [EVENT_PROMOTION_HALTED]     = {"promotion halted",     WITH_FIX,            INCIDENT_NEEDS_HUMAN, NOTED},
    [EVENT_CHECKOUT_VANISHED]    = {"checkout vanished",    WITH_FIX,            INCIDENT_INFRA, NOTED},

    [EVENT_UNDO_NEEDED]          = {"undo needed",          OPEN,                INCIDENT_PROMOTING, QUIET},
    [EVENT_REJECT_ASKED]         = {"reject asked",         OPEN | IN(VERIFIED), INCIDENT_PROMOTING, QUIET},
    [EVENT_ROLLBACK_ASKED]       = {"rollback asked",       ANY,                 INCIDENT_PROMOTING, QUIET},
    [EVENT_CANDIDATE_CHANGED]    = {"candidate changed",    OPEN,                INCIDENT_PROMOTING, NOTED},
    [EVENT_UNDONE_FOR_RACE]      = {"undone for race",      OPEN,                INCIDENT_QUEUED, NOTED},
    [EVENT_UNDONE_FOR_REJECTION] = {"undone for rejection", OPEN,                INCIDENT_REJECTED, NOTED},
    [EVENT_UNDONE_FOR_ROLLBACK]  = {"undone for rollback",  OPEN,                INCIDENT_ROLLED_BACK, NOTED},
    [EVENT_UNDONE_FOR_INFRA]     = {"undone for infra",     OPEN,                INCIDENT_INFRA, NOTED},
    [EVENT_UNDO_STUCK]           = {"undo stuck",           OPEN,                INCIDENT_NEEDS_HUMAN, NOTED},

    [EVENT_SUPERSEDED]           = {"superseded",           OPEN,                INCIDENT_SUPERSEDED, NOTED},
    [EVENT_RETRY_ASKED]          = {"retry asked",          ENDED,               INCIDENT_QUEUED, NOTED},
    [EVENT_NEWS_ARRIVED]         = {"news arrived",         ANY & ~IN(REJECTED), INCIDENT_QUEUED, NOTED},
    [EVENT_PROJECT_REMOVED]      = {"project removed",      OPEN,                INCIDENT_NEEDS_HUMAN, NOTED},
    [EVENT_BACKUP_RESTORED]      = {"backup restored",      OPEN,                INCIDENT_NEEDS_HUMAN, NOTED},
};
/* clang-format on */

static const char *const state_names[INCIDENT_STATE_COUNT + 1] = {
    [INCIDENT_QUEUED] = "queued",
    [INCIDENT_REPAIRING] = "repairing",
    [INCIDENT_PROMOTING] = "promoting",
    [INCIDENT_WAITING] = "waiting",
    [INCIDENT_VERIFIED] = "verified",
    [INCIDENT_PROMOTED] = "promoted",
    [INCIDENT_UNFIXED] = "unfixed",
    [INCIDENT_FLAKY] = "flaky",
    [INCIDENT_NOT_REPRODUCED] = "not-reproduced",
    [INCIDENT_INFRA] = "infra",
    [INCIDENT_SUPERSEDED] = "superseded",
    [INCIDENT_REJECTED] = "rejected",
    [INCIDENT_ROLLED_BACK] = "rolled-back",
    [INCIDENT_NEEDS_HUMAN] = "needs-human",
};

const Transition *transition_of(IncidentEvent event) {
    return &transitions[event];
}

bool transition_is_allowed(IncidentState from, IncidentEvent event) {
    return (transitions[event].from & (1U << from)) != 0;
}

const char *incident_state_name(IncidentState state) {
    return state_names[state];
}

int incident_state_from_name(const char *name) {
    return enum_from_name(state_names, name);
}
