/* The engine moves incidents along.
 *
 * It keeps nothing in memory that matters. Whenever anything happens it takes a turn for each open incident that has
 * no job: in one transaction it reads the incident, decides what comes next and stores that intent, and only after the
 * commit does it start the job. A job's result is stored in another turn. So a crash, a lost job and a failed write all
 * leave the same thing behind, an intent with no job, and the next turn deals with it. Start-up needs no other code. */
#pragma once

#include "config/project.h"
#include "hooks/source.h"
#include "incident/core/runner.h"
#include "store/incident.h"

typedef struct Engine Engine;
typedef struct Task Task;
typedef struct Feed Feed;
typedef struct Triage Triage;
typedef struct Housekeeping Housekeeping;
typedef struct Outbox Outbox;
typedef struct Notifier Notifier;
typedef struct NomadSync NomadSync;

/* One incident inside one transaction. */
typedef struct IncidentTxn {
    Engine *engine;
    Db *db;
    Incident incident;
    const Project *project; /* Empty if the configuration no longer has it. */
    bool may_start;         /* There is room for one more job. An undo needs none. */

    uint64_t again_at; /* When the incident wants another turn, or 0. */
    json_t *spec;      /* The job to start after the commit. */
    void (*done)(struct IncidentTxn *txn, const JobEnd *end);
} IncidentTxn;

typedef struct EngineHandlers {
    void (*ready)(void *userdata);   /* Every watcher is in place. */
    void (*changed)(void *userdata); /* Turns were taken. */
    void *userdata;
} EngineHandlers;

struct Engine {
    sd_event *event;
    Db *db;
    json_t *config;
    Project **projects; /* Ends with NULL. */
    Project *no_project;
    const char *state;
    EngineHandlers handlers;
    bool stopping, undo_postponed;

    Task *tasks;     /* The incidents' jobs, as a list. */
    Feed *feeds;     /* One per project, as a list. */
    Triage *triages; /* One per project with a forge, as a list. */
    Housekeeping *housekeeping;
    Outbox *outbox;
    Notifier *notifier;
    NomadSync *nomad_sync; /* NULL without workers. */
    sd_event_source *on_wake, *on_timer;
};

/* Keeps a reference to the configuration, and borrows the rest. */
int engine_start(sd_event *event, Db *db, json_t *config, const char *state, EngineHandlers handlers,
                 Engine **ret_engine, Error *err);
/* Goes on under another configuration. Jobs under way finish under the old one. */
int engine_reload(Engine *engine, json_t *config, Error *err);
/* Kills the jobs, undoes any stage that was under way, then ends the event loop. */
void engine_stop(Engine *engine);
void engine_free(Engine *engine);
DEFINE_RELEASE(engine_release, Engine, engine_free)

/* An empty one if the configuration has none of that name. It lasts until the next reload. */
const Project *engine_project(const Engine *engine, const char *name) __attribute__((returns_nonnull));

#define FOR_EACH_PROJECT(name, engine)                                                                                 \
    for (const Project *const *name##_at = (const Project *const *) (engine)->projects, *name; (name = *name##_at);    \
         name##_at++)
/* Asks for a round of turns, soon. */
void engine_wake(Engine *engine);
/* Kills the incident's job, unless that is an undo, and discards its result. */
void engine_cancel(Engine *engine, int64_t incident);
/* The start of a job's spec; 'project' may be NULL. The caller owns it. */
json_t *engine_spec(const Engine *engine, const char *job, const Project *project);

/* Begins a transaction and loads the incident. Without one it returns false, and the turn must still be ended. */
bool txn_begin(Engine *engine, int64_t id, IncidentTxn *ret_txn);
/* Saves, commits, and starts the job that the turn asked for. */
int txn_end(IncidentTxn *txn, Error *err);
/* Ends the turn and changes nothing. */
void txn_abandon(IncidentTxn *txn);
/* Asks for a job, and returns its spec to fill in. 'done' gets a turn of its own. */
json_t *txn_job(IncidentTxn *txn, const char *job, void (*done)(IncidentTxn *txn, const JobEnd *end));
/* Counts a lost job. True once so many were lost in a row that trying again is pointless. */
bool txn_keeps_crashing(IncidentTxn *txn);
