/* An incident's row, as a record to load, change and save inside one transaction. */
#pragma once

#include "store/db.h"
#include "store/lifecycle/transitions.h"

/* Why the incident's stages are being undone, and so what follows once they are. */
typedef enum Unwind {
    UNWIND_NONE,
    UNWIND_NEXT,     /* The best candidate that is left is tried. */
    UNWIND_SWITCH,   /* A person chose the candidate that is now the current one. */
    UNWIND_RACE,     /* The fixers race again, on 'base'. */
    UNWIND_REJECT,   /* It ends `rejected`. */
    UNWIND_ROLLBACK, /* It ends `rolled-back`. */
    UNWIND_INFRA,    /* It ends `infra`. */
} Unwind;

/* Whether the candidate has been compared with upstream for the stage that comes next. */
typedef enum GateStatus {
    GATE_STATUS_DUE,     /* It must be, before the stage is entered. */
    GATE_STATUS_REFRESH, /* It must be at once, even while the incident waits: upstream moved. */
    GATE_STATUS_CLEAR,
} GateStatus;

typedef struct IncidentProgress {
    IncidentState state; /* Only incident_apply() changes it. */
    char stage[65];
    char reason[1024];
    char base[41];     /* The commit that the fixers race on: 'sha', or the tip after a conflict. */
    int64_t race;      /* Counts races. Only the candidates of the last one matter. */
    int64_t candidate; /* The one being promoted, or 0. */
    Unwind unwind;
    GateStatus gate;
    int64_t conflicts; /* Races that upstream forced. */
    int64_t chases;    /* Times that upstream moved under it since it last waited. */
    int64_t crashes;   /* Jobs lost in a row. */
    int64_t setbacks;  /* Gates in a row that could not run the checks on one tip. */
    uint64_t wake;     /* When a waiting incident tries again by itself, or 0. */
} IncidentProgress;

/* Which of its project's pipelines an incident follows. */
typedef enum PipelineKind { PIPELINE_PULL_REQUEST, PIPELINE_BRANCH, PIPELINE_FILES } PipelineKind;

/* Only 'now' is saved. The rest is as it was loaded, and NULL or 0 where it does not apply. */
typedef struct Incident {
    int64_t id;
    const char *project, *ref, *sha, *source;
    PipelineKind pipeline;
    const char *checkout; /* For a file event; 'sha' is then a snapshot of it. */
    uint64_t created;
    IncidentProgress now;

    const json_t *failure; /* What the last race found. */
    bool trusted;          /* That race ran a writer's code. */
    bool judging;          /* It is queued or repairing only to verify submitted patches. */
    const json_t *usage;   /* What its sandboxes have consumed. */
    const char *doubt;     /* After a restored backup: why each stage needs an approval. */

    /* store/intake/incidents.h explains these. */
    const json_t *pull, *jobs, *issue;
    const char *merged;
    int64_t parent, group;

    json_t *row; /* Owns the above. */
} Incident;

const char *pipeline_kind_name(PipelineKind kind);

bool incident_load(Db *db, int64_t id, Incident *ret_incident);
/* Writes only if something changed, and says whether it did. */
bool incident_save(Db *db, const Incident *incident);
void incident_release(Incident *incident);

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

/* For a waiting incident's history: removes the line that says it waits for this reason, with the 'lines_since' after
 * it, if those are the last. */
void incident_forget_wait(Db *db, const Incident *incident, const char *reason, int lines_since);

/* The only way in which an incident changes state. It keeps the reason, and notes the new state unless the event is
 * quiet. An event that the table does not allow in this state fails the transaction, and changes nothing. */
void incident_apply(Db *db, Incident *incident, IncidentEvent event);
/* Puts it back in the queue as if it were new, for EVENT_RETRY_ASKED or EVENT_NEWS_ARRIVED. What it could not undo is
 * no longer darn's to undo. The caller saves it. */
void incident_restart(Db *db, Incident *incident, IncidentEvent event);

/* These write at once, and leave the struct as it was loaded. */
void incident_store_judging(Db *db, const Incident *incident, bool judging);
void incident_store_group(Db *db, const Incident *incident, int64_t group);
void incident_store_usage(Db *db, const Incident *incident, const json_t *usage);
/* Makes the gate due again for every open incident that had cleared it. */
void incidents_reset_gates(Db *db);

/* The caller owns these arrays. */

/* [{"id", "state"}] of the open incidents: those that have a fix first, and then by age. */
json_t *incidents_open(Db *db);
/* [{"id"}] of the older incidents of its checkout that are queued or waiting, with nothing live. */
json_t *incidents_of_earlier_saves(Db *db, const Incident *incident);
/* [{"log"}] of its signals that brought one, oldest first. */
json_t *incident_signal_logs(Db *db, const Incident *incident);
