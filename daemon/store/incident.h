/* An incident's row, as a record to load, change and save inside one transaction; and opening and finding one.
 *
 * These columns of an incident come from the forge, and are null where they do not apply:
 *   "pull"    a PULL of forge/forge.h without "body", as last seen, so its "head_sha" and "state" may have moved on.
 *             The incident's 'ref' is the pull's branch, or for a fork its "fetch_ref"; 'sha' is the head that failed.
 *             A project without `forge:` knows little more than "number" and "origin".
 *   "merged"  the commit of the base branch that CI merged with 'sha'. The repair tests that merge, but its candidates
 *             are always commits on the pull's head, each of which gives the verified tree when merged.
 *   "jobs"    the JOBs of forge/forge.h that failed, each with "check" (the name of the one that it maps to), or with
 *             "skip" (a sentence on why darn leaves it alone), or neither; and with "excerpt", if its log was read
 *   "issue"   {"number", "url", "title"}, if a label on it opened the incident
 *   "parent"  the incident that made the commit 'sha'
 *   "group"   the incident of the base branch that has the same failure. This one then ended `superseded`. */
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

    /* From the forge, as above. */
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
/* The same with a new reason. */
PRINTF_LIKE(4, 5) void incident_move(Db *db, Incident *incident, IncidentEvent event, const char *format, ...);
/* Puts it back in the queue as if it were new, for EVENT_RETRY_ASKED or EVENT_NEWS_ARRIVED. What it could not undo is
 * no longer darn's to undo. The caller saves it. */
void incident_restart(Db *db, Incident *incident, IncidentEvent event);

#define OPEN_INCIDENT_LIMIT 1000
/* Where an incident is while nobody knows whose commit it is. */
#define UNKNOWN_REF_PREFIX "refs/unknown/"

typedef struct NewIncident {
    const char *project, *ref, *sha, *source;
    PipelineKind pipeline;
    const char *identity; /* What a duplicate on the same ref would share. */
    const char *checkout; /* May be NULL. */
} NewIncident;

/* Queues it, and begins its history. -EBUSY, storing nothing, when OPEN_INCIDENT_LIMIT are open. */
int incident_create(Db *db, const NewIncident *fresh, int64_t *ret_id, Error *err);

/* Each search gives an incident's id, or 0. */

int64_t incident_of_identity(Db *db, const char *project, const char *ref, const char *identity);
/* An unknown ref, on either side, matches any other. Checkouts and submitted changes do not count. */
int64_t incident_of_commit(Db *db, const char *project, const char *ref, const char *sha);
/* The one that this request to work on the issue led to. */
int64_t incident_of_labelling(Db *db, const char *project, int64_t issue, int64_t labelling);
/* The newest of a pull or an issue; the other number is 0. */
int64_t incident_of_thread(Db *db, const char *project, int64_t pull, int64_t issue);
/* Whether an incident has checked this tip of a branch, or is open and so keeps its fix fresh against it. */
bool incident_covers_tip(Db *db, const char *project, const char *ref, const char *sha);
/* [{"id", "ref"}] of the project's open incidents. The caller owns it. */
json_t *incidents_open_refs(Db *db, const char *project);

/* These write to the row at once, and not to a loaded Incident. Any JSON may be NULL, as may 'merged'. */
void incident_store_origin(Db *db, int64_t id, const json_t *pull, int64_t parent);
void incident_store_ref(Db *db, int64_t id, const char *ref, PipelineKind pipeline, const json_t *pull);
void incident_store_jobs(Db *db, int64_t id, const json_t *jobs);
void incident_store_issue(Db *db, int64_t id, const json_t *issue);
void incident_store_merged(Db *db, int64_t id, const char *merged);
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
