/* An incident's row, as a record to load, change and save inside one transaction. */
#pragma once

#include "store/db.h"

/* The open states come first. */
typedef enum IncidentState {
    INCIDENT_QUEUED,
    INCIDENT_REPAIRING,
    INCIDENT_PROMOTING,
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

/* Why the incident's stages are being undone, and so what follows once they are. */
typedef enum Unwind {
    UNWIND_NONE,
    UNWIND_NEXT,     /* The best candidate that is left gets its turn. */
    UNWIND_SWITCH,   /* A person chose the candidate that is now the current one. */
    UNWIND_RACE,     /* The fixers race again, on 'base'. */
    UNWIND_REJECT,   /* It ends `rejected`. */
    UNWIND_ROLLBACK, /* It ends `rolled-back`. */
    UNWIND_INFRA,    /* It ends `infra`. */
} Unwind;

/* Whether the candidate has been compared with upstream for the stage that comes next. */
typedef enum GateStatus {
    GATE_DUE,     /* It must be, before the stage is entered. */
    GATE_REFRESH, /* It must be at once, even while the incident waits: upstream moved. */
    GATE_CLEAR,
} GateStatus;

typedef struct IncidentProgress {
    IncidentState state;
    char stage[65];
    char reason[1024];
    char base[41];     /* The commit that the fixers race on: 'sha', or the tip after a conflict. */
    int64_t race;      /* Counts races. Only the candidates of the last one matter. */
    int64_t candidate; /* The one being promoted, or 0. */
    Unwind unwind;
    GateStatus gate;
    int64_t conflicts; /* Races that upstream forced. */
    int64_t chases;    /* Times that upstream moved under it since it last came to rest. */
    int64_t crashes;   /* Jobs lost in a row. */
    int64_t setbacks;  /* Gates in a row that could not run the checks on one tip. */
    uint64_t wake;     /* When a waiting incident tries again by itself, or 0. */
} IncidentProgress;

typedef struct Incident {
    int64_t id;
    const char *project, *ref, *sha, *source;
    const char *pipeline; /* "branch", "pull_request" or "files" */
    const char *checkout; /* For a file event; 'sha' is then a snapshot of it. Else NULL. */
    uint64_t created;
    IncidentProgress now;

    json_t *row;
} Incident;

bool incident_load(Db *db, int64_t id, Incident *ret_incident);
/* Writes only if something changed, and says whether it did. */
bool incident_save(Db *db, const Incident *incident);
void incident_release(Incident *incident);

const char *incident_state_name(IncidentState state);
/* -1 for an unknown name. */
int incident_state_from_name(const char *name);

static inline bool incident_is_open(const Incident *incident) {
    return incident->now.state <= INCIDENT_WAITING;
}

void incident_set_stage(Incident *incident, const char *stage);
void incident_set_base(Incident *incident, const char *commit);
/* The arguments may include the old reason. */
PRINTF_LIKE(2, 3) void incident_set_reason(Incident *incident, const char *format, ...);

/* Adds a line to the daemon's log, with the incident's fields. */
void incident_log(const Incident *incident, int priority, const char *message_id, const char *text);
/* Adds a line to the incident's history, and to the daemon's log. */
PRINTF_LIKE(3, 4) void incident_note(Db *db, const Incident *incident, const char *format, ...);

/* Enters a state, keeping the reason, and notes it. */
void incident_enter(Db *db, Incident *incident, IncidentState state);
